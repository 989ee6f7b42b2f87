"""Text from containers, files and models, made unable to move the cursor or fake a line of dsh's."""

from __future__ import annotations

import re
import unicodedata

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def without_controls(text: str) -> str:
    """Keeps newlines and tabs."""
    return _CONTROLS.sub("", _ESCAPES.sub("", text))


def spelled_out(text: str) -> str:
    """For a question, where nothing may be hidden: control characters are shown by their codes."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def last_drawn(line: str) -> str:
    """What a terminal would show of a line that a progress bar redrew."""
    return without_controls(line.rstrip("\r").rpartition("\r")[2])


def fit(text: str, width: int) -> str:
    """One line, cut to a width."""
    text = without_controls(text).replace("\n", " ").expandtabs(4)
    used = 0
    for index, letter in enumerate(text):
        used += 0 if unicodedata.combining(letter) else 2 if unicodedata.east_asian_width(letter) in "WF" else 1
        if used >= width and index < len(text) - 1:
            return text[:index] + "…"
    return text
