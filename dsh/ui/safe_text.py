"""Text from containers, files and models, made unable to move the cursor or fake a line of dsh's."""

from __future__ import annotations

import re
import unicodedata

# Not compiled until they are needed, which would cost every run a few milliseconds.
ESCAPES = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])"
CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def is_plain(text: str) -> bool:
    return text.replace("\n", "").isprintable()


def without_controls(text: str) -> str:
    """Keeps newlines and tabs."""
    return text if is_plain(text) else re.sub(CONTROLS, "", re.sub(ESCAPES, "", text))


def spelled_out(text: str) -> str:
    """For a question, where nothing may be hidden: control characters are shown by their codes."""
    return text if is_plain(text) else re.sub(CONTROLS, lambda match: ascii(match[0])[1:-1], text)


def last_drawn(line: str) -> str:
    """What a terminal would show of a line that a progress bar redrew."""
    return without_controls(line.rstrip("\r").rpartition("\r")[2])


def fit(text: str, width: int) -> str:
    """One line, cut to a width."""
    text = without_controls(text).replace("\n", " ").expandtabs(4)
    if width_of(text) <= width:
        return text
    used = 0
    for index, letter in enumerate(text):
        if (used := used + width_of(letter)) >= width:
            return text[:index] + "…" * (width > 0)
    return text


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(letter) in "WF" else not unicodedata.combining(letter) for letter in text
    )
