"""Rows of text in columns that fit the screen."""

from __future__ import annotations

from collections.abc import Sequence

from dsh.ui.safe_text import fit, spelled_out, width_of

_NARROWEST = 6


def table(rows: Sequence[Sequence[str]], width: int, dimmed: int | None = None) -> list[str]:
    """The widest columns are cut first. `dimmed` is the place of a column of labels."""
    widths = [min(max(map(width_of, column)), width) for column in zip(*rows, strict=True)]
    while sum(widths) + 2 * len(widths) - 1 > width and max(widths, default=0) > _NARROWEST:
        widths[widths.index(max(widths))] -= 1
    lines = []
    for row in rows:
        cells = [fit(text, room) for text, room in zip(row, widths, strict=True)]
        padded = [text + " " * (room - width_of(text)) for text, room in zip(cells, widths, strict=True)]
        lines.append("  ".join(dim(text) if at == dimmed else text for at, text in enumerate(padded)).rstrip())
    return lines


def dim(text: str) -> str:
    """The display drops the codes where colour is off."""
    return f"\x1b[2m{text}\x1b[0m"


def one_line(text: str) -> str:
    return spelled_out(text.rstrip("\n")).replace("\n", "\\n").replace("\t", " ")
