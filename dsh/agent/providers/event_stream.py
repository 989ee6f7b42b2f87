"""Server-sent events."""

from __future__ import annotations

from collections.abc import Iterable, Iterator


def event_data(pieces: Iterable[bytes]) -> Iterator[str]:
    """Each event's data. Comments and other fields are skipped."""
    data: list[bytes] = []
    for line in _lines(pieces):
        if line.startswith(b"data:"):
            data.append(line[5:].removeprefix(b" "))
        elif not line and data:
            if text := b"\n".join(data).decode(errors="replace").strip():
                yield text
            data = []


def _lines(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Split as bytes: text would also break at U+2028, which JSON leaves as it is."""
    rest = b""
    for piece in pieces:
        *lines, rest = (rest + piece).split(b"\n")
        yield from (line.removesuffix(b"\r") for line in lines)
    # Some servers close without the blank line that ends an event.
    yield from (rest, b"")
