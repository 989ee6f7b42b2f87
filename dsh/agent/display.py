"""Showing a reply as it arrives."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable

from dsh.agent.excerpts import well_formed
from dsh.schema.masking import Masker, StreamMasker

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def write_to_stdout(text: str) -> None:
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


class ReplyDisplay:
    """Passes on a model's text without secrets or terminal escapes, and ends it with a newline."""

    def __init__(self, show: Callable[[str], None], masker: Masker) -> None:
        self._show = show
        self._masker = StreamMasker(masker)
        self._last_shown = ""

    @property
    def started(self) -> bool:
        return bool(self._last_shown)

    def add(self, text: str) -> None:
        self._emit(self._masker.feed(well_formed(_CONTROLS.sub("", text)).encode()))

    def finish(self) -> None:
        self._emit(self._masker.finish())
        if self.started and not self._last_shown.endswith("\n"):
            self._emit(b"\n")

    def _emit(self, data: bytes) -> None:
        if data:
            self._last_shown = data.decode(errors="replace")
            self._show(self._last_shown)
