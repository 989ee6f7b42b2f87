"""The error for text that is no script."""

from __future__ import annotations

from dsh.syntax.source import Span


class ParseError(Exception):
    """`incomplete` says that more input could mend it, so a prompt should ask for another line."""

    def __init__(self, message: str, hint: str, span: Span, *, incomplete: bool = False) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.span = span
        self.incomplete = incomplete
