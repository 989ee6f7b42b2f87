"""Builtins for the agent and for saved bindings."""

from __future__ import annotations

from dsh.schema.errors import DshError
from dsh.shell.builtins import Call, builtin
from dsh.shell.text import joined


@builtin(".prompt", "[TEXT…]")
def prompt(call: Call) -> None:
    """Send text to the agent, as a `>` line does; `x=$(.prompt TEXT)` keeps its result.

    Without text, an interactive shell switches to prompt mode.
    """
    if call.words:
        text = joined(call.texts, " ")
        if type(text) is not str:
            raise DshError("this prompt holds a secret's value", r"Name the Secret instead, as \$name.")
        call.shell.ask_agent(text)
    elif call.state.shared.interactive:
        call.state.shared.prompt_mode = True
    else:
        raise call.misuse("a script has no prompt mode, so `.prompt` needs text")


@builtin(".shell")
def leave_prompt_mode(call: Call) -> None:
    """Switch from prompt mode back to the shell."""
    call.at_most(0)
    call.state.shared.prompt_mode = False


@builtin(".save", "[NAME…] [--to FILE]")
def save_bindings(call: Call) -> int:
    """Write variables to the project's .denv, as recipes that a later dsh loads.

    Without names it saves all that you have assigned. The file's other lines stay as they are.
    A secret is saved as its reference, never as its value.
    """
    from dsh.shell.denv.location import default_file
    from dsh.shell.denv.saving import save

    names, path, words = [], None, iter(call.texts)
    for word in words:
        if word.partition("=")[0] == "--to":
            path = word.partition("=")[2] if "=" in word else next(words, "")
            if not path:
                raise call.misuse("`--to` needs a file")
        elif word.startswith("-"):
            raise call.misuse(f"`.save` has no flag `{word}`")
        else:
            names.append(word)
    path = path or default_file(call.state.ctx.cwd)
    report = save(call.state, path, names)
    notes = [f"left out {name}: {reason}" for name, reason in report.left_out.items()]
    notes.append(f"saved {', '.join(report.saved)} to {path}" if report.saved else f"nothing new to save to {path}")
    call.state.stderr.write("".join(f"{note}\n" for note in notes))
    return int(bool(names and report.left_out))


@builtin(".load", "[FILE]")
def load_bindings(call: Call) -> None:
    """Bind the variables of a .denv file, by default the project's. Nothing is pulled, run or looked up."""
    from dsh.shell.denv.loading import load
    from dsh.shell.denv.location import default_file

    load(call.shell, next(iter(call.at_most(1)), None) or default_file(call.state.ctx.cwd))
