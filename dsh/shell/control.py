"""The exceptions that carry control out of a command. None is an error still to be reported."""

from __future__ import annotations

from dsh.schema.errors import DshError


class Leave(Exception):
    def __init__(self, status: int) -> None:
        self.status = status


class Exit(Leave):
    """End this shell or subshell."""


class Return(Leave):
    """End this function or sourced file."""


class Failed(Leave):
    """A command ended in an error, which has been reported."""


class Abort(Leave):
    """A `FatalError` has been reported: end the script, the subshell, or the line that was entered."""


class LoopJump(Exception):
    """`break` or `continue`, with the number of loops still to leave."""

    def __init__(self, levels: int, *, resumes: bool) -> None:
        self.levels = levels
        self.resumes = resumes


class FatalError(DshError):
    """An error that no `if` or `||` can catch, as bash treats an unset variable."""
