"""Each function here is the subcommand of its name, and returns the exit status."""

from __future__ import annotations

from dsh.cli.options import CommandLine
from dsh.schema.context import Context
from dsh.schema.errors import UsageError


def check(ctx: Context, command_line: CommandLine) -> int:
    from dsh.cli.main import read_script
    from dsh.shell.check import check as find_errors
    from dsh.shell.reporting import render_error

    if not command_line.arguments:
        raise UsageError("`dsh check` needs a file", "Usage: dsh check FILE…")
    errors = [
        error for path in command_line.arguments for error in find_errors(read_script(path), ctx.registry, ctx.cwd)
    ]
    for error in errors:
        print(render_error(error), end="")
    return max((error.status for error in errors), default=0)


def doctor(ctx: Context, command_line: CommandLine) -> int:
    from dsh.cli.doctor import doctor as examine

    if command_line.arguments:
        raise UsageError("`dsh doctor` takes no arguments", "Run it alone.")
    return examine(ctx.session)
