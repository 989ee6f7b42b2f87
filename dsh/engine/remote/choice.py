"""Which engine to use when none is named."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from contextlib import suppress

from dsh.engine.ids import find_program

_SIGNS = {
    "user/max_user_namespaces": b"0\n",
    "kernel/unprivileged_userns_clone": b"0\n",
    "kernel/apparmor_restrict_unprivileged_userns": b"1\n",
}
_PROBE = """
import ctypes, os
uid = os.geteuid()
assert ctypes.CDLL(None).unshare(0x10020000) == 0
with open("/proc/self/uid_map", "w") as table:
    table.write(f"0 {uid} 1")
"""


def automatic_engine(environ: Mapping[str, str]) -> tuple[str, str]:
    """Its URL and the reason for it; both are empty where containers can run here, or nothing else is at hand."""
    if sys.platform == "linux" and not _forbids_user_namespaces():
        return "", ""
    reason = "user namespaces are forbidden here" if sys.platform == "linux" else "containers need Linux"
    if find_program("docker"):
        return "docker://", reason
    if find_program("podman") and (sys.platform != "linux" or environ.get("CONTAINER_HOST")):
        return "podman://", reason
    return "", ""


def _forbids_user_namespaces() -> bool:
    """The settings are cheap to read. Only a try tells whether this Python is exempt from them."""
    for name, sign in _SIGNS.items() if os.geteuid() else ():
        with suppress(OSError), open(f"/proc/sys/{name}", "rb") as setting:
            if setting.read() == sign:
                import subprocess

                return subprocess.run([sys.executable, "-I", "-S", "-c", _PROBE], capture_output=True).returncode != 0
    return False
