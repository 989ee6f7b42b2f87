"""Backslash escapes, as `$'…'`, `printf` and `echo -e` read them."""

from __future__ import annotations

import re

_SINGLE = {"a": "\a", "b": "\b", "e": "\x1b", "E": "\x1b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_COMMON = r"((?:\\x[0-9a-fA-F]{1,2}|\\OCTAL)+)|\\(u[0-9a-fA-F]{1,4}|U[0-9a-fA-F]{1,8}|[abeEfnrtv\\]EXTRA)"

ANSI_C = _COMMON.replace("OCTAL", "[0-7]{1,3}").replace("EXTRA", r"""|['"?]|c[@-_a-z]""")
PRINTF = _COMMON.replace("OCTAL", "[0-7]{1,3}").replace("EXTRA", r"""|['"?]""")
ECHO = _COMMON.replace("OCTAL", "0[0-7]{0,3}").replace("EXTRA", "")


def unescape(text: str, dialect: str = ANSI_C) -> str:
    return re.sub(dialect, _decode, text) if "\\" in text else text


def _decode(match: re.Match[str]) -> str:
    if match[1]:
        # Neighbouring byte escapes may spell one UTF-8 character.
        codes = (int(code[1:], 16) if code[0] == "x" else int(code, 8) & 0xFF for code in match[1].split("\\")[1:])
        return bytes(codes).decode("utf-8", "surrogateescape")
    kind, rest = match[2][0], match[2][1:]
    if kind in "uU":
        return chr(int(rest, 16)) if int(rest, 16) <= 0x10FFFF else match[0]
    if kind == "c":
        return chr(ord(rest) & 0x1F)
    return _SINGLE.get(kind, kind)
