"""Text back to a word that reads as the same text."""

from __future__ import annotations

import re

_BARE = re.compile(r"[\w@%+=:,./-]+", re.ASCII)


def quote(text: str) -> str:
    if _BARE.fullmatch(text):
        return text
    return "'" + text.replace("'", "'\\''") + "'"
