"""Builtins that read standard input."""

from __future__ import annotations

import re

from dsh.shell.assignment import assign_to
from dsh.shell.builtins import Call, builtin
from dsh.shell.expansion.fields import WHITESPACE, separator_pattern
from dsh.shell.files import explaining
from dsh.shell.streams import Input
from dsh.shell.text import derived, joined
from dsh.shell.variables import SHELL, Array, require_name


@builtin("_read", "[-r] [-a ARRAY] [-d DELIMITER] [-n COUNT] [-p PROMPT] [NAME…]")
def read(call: Call) -> int:
    """Read a line, and split it at $IFS among the names; the last takes the rest. Fails at the end of input.

    -r keeps backslashes, -a fills an array, -d ends the line at another character and -n after so many.
    -p shows a prompt on a terminal. Without a name the line goes to $REPLY.
    """
    options, state = call.options("r", valued="adnp"), call.state
    if "p" in options and state.stdin.stream.isatty():
        state.stderr.write(options["p"])
    limit = call.number(options["n"]) if "n" in options else None
    with explaining("read standard input"):
        line, complete = _read_line(state.stdin, options.get("d", "\n")[:1] or "\0", limit, raw="r" in options)
    separators = state.variables.text("IFS", WHITESPACE)
    if "a" in options:
        words = _split(line, separators, None, raw="r" in options)
        state.variables.set(require_name(options["a"]), Array.of(words))
    elif names := call.texts:
        words = _split(line, separators, len(names), raw="r" in options)
        for name, word in zip(names, words + [""] * len(names), strict=False):
            assign_to(state, name, word, call.span)
    else:
        state.variables.set("REPLY", joined(_split(line, "", 1, raw="r" in options)), SHELL)
    return int(not complete)


def _read_line(source: Input, delimiter: str, limit: int | None, *, raw: bool) -> tuple[str, bool]:
    line, complete = source.read_until(delimiter, limit)
    while not raw and complete and limit is None and (len(line) - len(line.rstrip("\\"))) % 2:
        more, complete = source.read_until(delimiter)
        line = derived(line[:-1] + more if delimiter == "\n" else line + delimiter + more, line, more)
    return line, complete


def _split(line: str, separators: str, count: int | None, *, raw: bool) -> list[str]:
    # Separators are looked for in a copy of the same length whose escaped characters are blanked out.
    text = line if raw else re.sub(r"(?s)\\(.?)", r"\1", line)
    plain = line if raw else re.sub(r"(?s)\\(.?)", lambda escape: "\0" * len(escape[1]), line)
    blanks = "".join(each for each in separators if each in WHITESPACE)
    position, end = len(plain) - len(plain.lstrip(blanks)), len(plain.rstrip(blanks))
    pattern = separator_pattern(separators)
    words: list[str] = []
    while position < end:
        found = pattern.search(plain, position, end)
        takes_the_rest = found is None or (len(words) + 1 == count and found.end() < end)
        words.append(derived(text[position : end if found is None or takes_the_rest else found.start()], line))
        position = end if found is None or takes_the_rest else found.end()
    return words


@builtin("_mapfile _readarray", "[-t] ARRAY")
def mapfile(call: Call) -> None:
    """Read every line into an array. -t drops the newlines."""
    options = call.options("t")
    if not (names := call.at_most(1)):
        raise call.misuse("the array's name is missing")
    with explaining("read standard input"):
        text = call.state.stdin.read_all()
    lines = (line.removesuffix("\n") if "t" in options else line for line in re.findall(r"[^\n]*\n|[^\n]+", text))
    call.state.variables.set(require_name(names[0]), Array.of([derived(line, text) for line in lines]))
