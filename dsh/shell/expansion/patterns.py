"""Glob patterns, in which a backslash marks a character that was quoted, and extended regular expressions."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import lru_cache

from dsh.schema.errors import DshError
from dsh.shell.expansion.fields import Piece
from dsh.shell.text import word_text

_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\s",
    "upper": "A-Z",
    "word": r"\w",
    "xdigit": "0-9a-fA-F",
}
_BRACKETS = r"\[(?P<negated>[!^]?+)(?P<members>\]?+(?:\[:\w+:\]|\\.|[^\]])*+)\]"
_GLOB_TOKEN = rf"(?s)\*+|\?|{_BRACKETS}|\\?."
_MEMBER = r"(?s)\[:(\w+):\]|\\?(.)(?:-\\?(.))?"


def pattern_of(pieces: Iterable[Piece], *, results_match: bool = True) -> str:
    """`results_match` says whether an unquoted function result may hold wildcards."""
    return "".join(
        re.sub(r"[^\w/]", r"\\\g<0>", word_text(piece.value))
        if piece.quoted or not (piece.is_text or results_match)
        else word_text(piece.value)
        for piece in pieces
    )


@lru_cache(maxsize=256)
def translate(pattern: str, *, shortest: bool = False) -> str:
    """The pattern as a regular expression."""

    def token(match: re.Match[str]) -> str:
        if match[0][0] == "*":
            return ".*?" if shortest else ".*"
        if match["members"] is not None:
            return _character_set(match["members"], negated=bool(match["negated"]))
        return "." if match[0] == "?" else re.escape(match[0][-1])

    return f"(?s:{re.sub(_GLOB_TOKEN, token, pattern)})"


def _character_set(members: str, *, negated: bool) -> str:
    ranges = ""
    for name, low, high in re.findall(_MEMBER, members):
        if name:
            ranges += _CLASSES.get(name, "")
        elif not high or low <= high:
            ranges += re.escape(low) + (f"-{re.escape(high)}" if high else "")
    if not ranges:
        return "." if negated else "(?!)"
    return f"[{'^' * negated}{ranges}]"


def matches(pattern: str, text: str) -> bool:
    return re.fullmatch(translate(pattern), text) is not None


def has_wildcard(pattern: str) -> bool:
    return any(token[0][0] in "*?" or token["members"] for token in re.finditer(_GLOB_TOKEN, pattern))


def glob(pattern: str, folder: str) -> list[str]:
    """The paths that match, written as the pattern is, relative to `folder`."""
    paths = [""]
    for index, component in enumerate(pattern.split("/")):
        if index:
            paths = [path + "/" for path in paths]
        if has_wildcard(component):
            paths = [path + name for path in paths for name in _matching_names(os.path.join(folder, path), component)]
        else:
            paths = [path + re.sub(r"(?s)\\(.)", r"\1", component) for path in paths]
    return sorted(path for path in paths if os.path.lexists(os.path.join(folder, path)))


def _matching_names(folder: str, pattern: str) -> list[str]:
    try:
        names = os.listdir(folder)
    except (OSError, ValueError):
        return []
    shows_hidden = pattern.startswith((".", "\\."))
    return [name for name in names if (shows_hidden or name[0] != ".") and matches(pattern, name)]


def compile_regex(pieces: Iterable[Piece]) -> re.Pattern[str]:
    """The right side of `=~`, whose quoted parts match themselves."""
    text = "".join(re.escape(word_text(each.value)) if each.quoted else word_text(each.value) for each in pieces)

    def token(match: re.Match[str]) -> str:
        if match[2] is not None:
            return _character_set(match[2], negated=bool(match[1]))
        return r"\Z" if match[0] == "$" else match[0]

    try:
        return re.compile(re.sub(r"\[(\^?+)(\]?+(?:\[:\w+:\]|[^\]])*+)\]|\\.|\$", token, text), re.DOTALL)
    except (re.error, OverflowError) as error:
        message = f"`{text}` is not a regular expression: {error}"
        raise DshError(message, "Quote the characters that should match themselves.", status=2) from None
