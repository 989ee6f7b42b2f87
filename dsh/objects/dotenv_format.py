"""`.env` files, as python-dotenv reads them, with the expansion that most other readers have."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterable

from dsh.hints import NamedTuple
from dsh.lazy_pattern import lazy_pattern
from dsh.schema.errors import DshError
from dsh.syntax.source import Source

_EXPANSION = lazy_pattern(r"\\\$|\$\{(\w+)(?:(:?)-([^}]*))?\}|\$([A-Za-z_]\w*)", re.ASCII)
_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'"})


class Entry(NamedTuple):
    name: str
    value: str  # without its quotes and escapes, and not yet expanded
    written: str  # as it stands in the file
    line: int = 0

    @property
    def is_literal(self) -> bool:
        return self.written.startswith("'")


def read_entries(source: Source) -> tuple[list[Entry], list[int]]:
    """The entries, and the numbers of the lines that cannot be read."""
    from dotenv.parser import parse_stream

    entries, bad_lines = [], []
    for binding in parse_stream(io.StringIO(source.text.replace("\r\n", "\n").replace("\r", "\n"))):
        text = binding.original.string
        line = binding.original.line + text[: len(text) - len(text.lstrip())].count("\n")
        if binding.error or "\0" in text:
            bad_lines.append(line)
        elif binding.key is not None and binding.value is not None:
            rest = text.partition("=")[2].strip()
            quoted = re.match(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""", rest, re.DOTALL)
            entries.append(Entry(binding.key, binding.value, quoted[0] if quoted else binding.value, line))
    return entries, bad_lines


def entry_for(name: str, text: str) -> Entry:
    """Text in quotes is read as a file's would be. Other text is the value, `#` and spaces included."""
    if not re.fullmatch(r"[^\s=#'\0]+", name):
        raise DshError(f"{name!r} cannot be a variable's name", "Use letters, digits and underscores.")
    entries, _ = read_entries(Source("", f"{name}={text}"))
    return entries[0] if len(entries) == 1 and entries[0].written == text else Entry(name, text, _double_quoted(text))


def literal_entry(name: str, value: str) -> Entry:
    if "\r" in value:  # only double quotes can spell one
        return Entry(name, escaped := value.replace("$", "\\$"), _double_quoted(escaped))
    plain = re.fullmatch(r"[\w@%+=:,./-]*", value)
    return Entry(name, value, value if plain else f"'{value.translate(_ESCAPES)}'")


def _double_quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("\r", "\\r") + '"'


def expand_all(entries: Iterable[Entry], outside: Callable[[str], str | None] = lambda name: None) -> dict[str, str]:
    """A bare `$NAME` that is not set stays as it is, since passwords hold dollar signs."""
    values: dict[str, str] = {}

    def expansion(match: re.Match[str]) -> str:
        braced, colon, default, bare = match.groups()
        if not braced and not bare:
            return "$"
        found = values.get(braced or bare, outside(braced or bare))
        if found is None or (colon and not found):
            return match[0] if bare else default or ""
        return found

    for entry in entries:
        values[entry.name] = entry.value if entry.is_literal else _EXPANSION.sub(expansion, entry.value)
    return values
