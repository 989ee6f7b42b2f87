"""Builtins for the shell's options and arguments."""

from __future__ import annotations

from dsh.shell.builtins import Call, builtin
from dsh.shell.state import OPTION_LETTERS, OPTIONS
from dsh.shell.variables import SHELL


@builtin("_set", "[-efuxC|+efuxC] [-o NAME|+o NAME] [--] [ARGUMENT…]")
def set_options(call: Call) -> None:
    """Turn options on with - and off with +, or replace $1, $2 and the rest.

    The options are errexit (e), noglob (f), nounset (u), xtrace (x), noclobber (C) and pipefail.
    A script starts with errexit, nounset and pipefail on. `set -o` shows them.
    `-o vi` and `-o emacs` choose the prompt's keys.
    """
    state, texts, taken = call.state, call.texts, 0
    if texts in ([], ["-o"], ["+o"]):
        return call.print_lines([f"{name:15}\t{'on' if name in state.options else 'off'}" for name in sorted(OPTIONS)])
    while taken < len(texts) and texts[taken].startswith(("-", "+")):
        word, taken = texts[taken], taken + 1
        if word in ("--", "-"):
            state.arguments = call.values[taken:]
            return
        for letter in word[1:]:
            name = OPTION_LETTERS.get(letter, word[0] + letter)
            if letter == "o" and taken < len(texts):
                name, taken = texts[taken], taken + 1
            if name in ("vi", "emacs"):
                state.variables.set("DSH_KEYS", "vi" if (name == "vi") == (word[0] == "-") else "emacs", SHELL)
                continue
            if name not in OPTIONS:
                raise call.misuse(f"dsh has no option `{name}`")
            state.options = state.options | {name} if word[0] == "-" else state.options - {name}
    if taken < len(texts):
        state.arguments = call.values[taken:]


@builtin("_shift", "[COUNT]")
def shift(call: Call) -> int:
    """Drop the first argument, or this many. Fails if there are not enough."""
    count = call.optional_number(1)
    if not 0 <= count <= len(call.state.arguments):
        return 1
    call.state.arguments = call.state.arguments[count:]
    return 0
