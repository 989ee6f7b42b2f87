"""Builtins for the agent."""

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
