"""Builtins that look back at what ran."""

from __future__ import annotations

import os
from contextlib import suppress

from dsh.shell.builtins import Call, builtin
from dsh.shell.streams import Output


@builtin(".trace", "[logs|NUMBER]")
def trace(call: Call) -> None:
    """Show the last run as a tree with timing bars; `logs` adds each span's last lines, and a number shows one in full.

    The last run is this script so far, or else the latest line or script in this project that ran anything.
    """
    from dsh.traces.tree import show

    ctx, sink = call.state.ctx, call.state.stdout
    width, coloured = 120, False
    if isinstance(sink, Output) and sink.stream.isatty():
        coloured = not ctx.environment("NO_COLOR") and ctx.environment("TERM") not in (None, "dumb")
        with suppress(OSError):
            width = os.get_terminal_size(1).columns or width
    for line in show(ctx, call.at_most(1), width, coloured):
        call.print(f"{line}\n")


@builtin(".why", "[NUMBER]")
def why(call: Call) -> None:
    """Say what kept each step of the last run from being cached, or the one that has this number in `.trace`."""
    from dsh.traces.why import explain

    for line in explain(call.state.ctx, call.at_most(1)):
        call.print(f"{line}\n")
