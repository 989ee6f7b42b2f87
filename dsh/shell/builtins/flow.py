"""Builtins that decide what runs next."""

from __future__ import annotations

from contextlib import nullcontext

from dsh.schema.errors import DshError
from dsh.shell.builtins import Call, builtin
from dsh.shell.control import Exit, LoopJump, Return
from dsh.shell.files import parse_source, read_source
from dsh.shell.text import joined
from dsh.syntax.source import Source

_TRAP_EVENTS = {"0": "EXIT", "1": "HUP", "2": "INT", "15": "TERM", "ERR": "ERR"}


@builtin("_true _:")
def true(call: Call) -> int:
    """Do nothing, and succeed."""
    return 0


@builtin("_false")
def false(call: Call) -> int:
    """Do nothing, and fail."""
    return 1


@builtin(".exit _exit", "[STATUS]")
def exit_shell(call: Call) -> None:
    """Leave the shell, with this status or the last command's."""
    raise Exit(call.optional_number(call.state.status) % 256)


@builtin("_return", "[STATUS]")
def return_from(call: Call) -> None:
    """Leave a function or a sourced file, with this status or the last command's."""
    if not call.state.can_return:
        raise DshError("`return` stands outside any function", "Use `.exit` to end the script.", status=2)
    raise Return(call.optional_number(call.state.status) % 256)


@builtin("_break", "[LEVELS]")
def break_loop(call: Call) -> None:
    """Leave the innermost loop, or this many loops."""
    raise LoopJump(_levels(call), resumes=False)


@builtin("_continue", "[LEVELS]")
def continue_loop(call: Call) -> None:
    """Start the next round of the innermost loop, or of the loop this many levels out."""
    raise LoopJump(_levels(call), resumes=True)


def _levels(call: Call) -> int:
    if not call.state.loop_depth:
        raise DshError(f"`{call.builtin.name[1:]}` stands outside any loop", "Use `return` to leave a function.")
    if (levels := call.optional_number(1)) < 1:
        raise call.misuse("the number of loops must be at least 1")
    return min(levels, call.state.loop_depth)


@builtin(".source _source", "FILE [ARGUMENT…]")
def source(call: Call) -> int:
    """Run a file in this shell, so that its variables and functions stay."""
    if not call.words:
        raise call.misuse("the file to run is missing")
    state, arguments = call.state, call.values[1:]
    script = parse_source(read_source(state.ctx, call.texts[0]), state.shared.cache_folder, from_file=True)
    own_arguments = state.changed(arguments=arguments) if arguments else nullcontext()
    with call.shell.nested_call(), state.changed(can_return=True), own_arguments:
        try:
            return call.shell.run(script.body)
        except Return as leave:
            return leave.status


@builtin("_eval", "[TEXT…]")
def evaluate(call: Call) -> int:
    """Run text as commands in this shell."""
    text = joined(call.texts, " ")
    if type(text) is not str:
        raise DshError("`eval` will not run text that holds a secret", r'Let it expand later: eval "x=\$secret".')
    return call.shell.run_text("<eval>", text)


@builtin("_trap", "[COMMANDS|-] [EXIT|ERR|INT|TERM|HUP]…")
def trap(call: Call) -> None:
    """Run commands when the shell exits, a command fails or a signal arrives.

    `-` removes a trap, and no arguments list them. A signal ends a script even when it is trapped.
    """
    call.options("")
    texts, traps = call.texts, call.state.traps
    if not texts:
        quoted = {event: text.replace("'", "'\\''") for event, text in traps.items()}
        return call.print_lines([f"trap -- '{text}' {event}" for event, text in quoted.items()])
    action, names = ("-", texts) if len(texts) == 1 else (texts[0], texts[1:])
    if action != "-":
        parse_source(Source("<trap>", action), call.state.shared.cache_folder)
    for name in names:
        event = _TRAP_EVENTS.get(name, name.upper().removeprefix("SIG"))
        if event not in _TRAP_EVENTS.values():
            raise call.misuse(f"dsh cannot trap `{name}`")
        if action == "-":
            traps.pop(event, None)
        else:
            traps[event] = action
