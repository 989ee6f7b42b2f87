"""The OCI runtime that DSH_RUNTIME names."""

from __future__ import annotations

import os

from dsh.engine.ids import find_program
from dsh.schema.errors import DshError

RUNTIMES = ("runc", "crun")


def find_runtime(name: str) -> str:
    """Its path; empty for the built-in launcher."""
    if not name:
        return ""
    hint = f"Set DSH_RUNTIME to {' or '.join(RUNTIMES)}, or unset it."
    if os.path.basename(name) == "runsc":
        raise DshError("runsc is not supported: it cannot join dsh's init, and leaves masked paths open", hint)
    if os.path.basename(name) not in RUNTIMES:
        raise DshError(f"DSH_RUNTIME is {name!r}", hint)
    if (path := find_program(name)) is None:
        raise DshError(f"DSH_RUNTIME names {name}, which is not installed", "Install it, or unset DSH_RUNTIME.")
    return path
