"""Caps on a command's memory, processes and time."""

from __future__ import annotations

import re

from dsh.engine.requests import TIMED_OUT, Caps
from dsh.objects.stream.arguments import seconds, within
from dsh.schema.errors import DshError

_LEAST_MEMORY = 16 << 20  # the container's own first process needs some
_KILLED = 137


def caps_from(memory: str, pids: int | None, timeout: str) -> Caps:
    size = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])i?)?b?", memory.lower() or "0")
    if size is None:
        raise DshError(f"--memory is {memory[:40]!r}, which is no size", "Write 512m or 2g.")
    most = min(int(float(size[1]) * 1024 ** " kmgt".index(size[2] or " ")), 1 << 60)
    if memory and most < _LEAST_MEMORY:
        raise DshError("--memory must be at least 16m", "Give it with its unit, as in 512m.")
    time = seconds(timeout, "timeout") if timeout else 0
    if timeout and not time:
        raise DshError("--timeout leaves no time at all", "Leave it out for no limit.")
    return Caps(most, 0 if pids is None else within(pids, 1, 4_000_000, "--pids"), time)


def explanation(caps: Caps, status: int) -> tuple[str, str] | None:
    """How a command ended and what to do, if a cap is the likely cause."""
    if caps.seconds and status == TIMED_OUT:
        return f"was stopped after {caps.seconds:g} s", "Raise --timeout, or leave it out."
    if caps.memory and status == _KILLED:
        return f"was killed, with its memory capped at {caps.memory >> 20} MiB", "Raise --memory."
    return None
