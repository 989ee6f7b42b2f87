"""A cgroup of its own for a container that has a cap. dsh changes no cgroup that it did not make."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_ROOT = "/sys/fs/cgroup"
_PREFIX, _LEAF = "dsh-cap-", "init"
OWN_CONTAINER = "DSH_WORKER_CONTAINER"  # set in the image that dsh builds for Docker and Podman
_REMOUNT = 0x20


def make_writable() -> None:
    """Only for dsh's own container, where the daemon has mounted the container's cgroups read-only."""
    from dsh.engine.sandbox import linux

    flags = _REMOUNT | linux.BIND | linux.NO_SUID | linux.NO_DEVICES | linux.NO_EXEC
    for folder in (_ROOT, f"{_ROOT}/memory", f"{_ROOT}/pids"):
        with suppress(OSError):
            linux.mount("none", folder, flags=flags)


@contextmanager
def capped(controller: str, limit: int) -> Iterator[str | None]:
    """The folder of a new cgroup with that much `memory` or that many `pids`; None if none can be made."""
    parent, is_unified = _parent(controller)
    folder, held = f"{parent}/{_PREFIX}{os.urandom(6).hex()}", None
    try:
        if parent is not None:
            with suppress(OSError):
                held = _create(parent, folder)
                for name, value in _settings(controller, limit, is_unified):
                    if not name.startswith(("memory.swap", "memory.memsw")) or os.path.exists(f"{folder}/{name}"):
                        _write(f"{folder}/{name}", value)
                parent = folder
        yield folder if parent == folder else None
    finally:
        if held is not None:
            with suppress(OSError):  # the next one sweeps it
                os.rmdir(folder)
            os.close(held)


def join(folder: str, pid: int) -> None:
    _write(f"{folder}/cgroup.procs", pid)


def _settings(controller: str, limit: int, is_unified: bool) -> list[tuple[str, int]]:
    if controller == "pids":
        return [("pids.max", limit)]
    if is_unified:
        return [("memory.max", limit), ("memory.swap.max", 0)]
    return [("memory.limit_in_bytes", limit), ("memory.memsw.limit_in_bytes", limit)]


def _parent(controller: str) -> tuple[str | None, bool]:
    """In version 1, dsh's own cgroup. In version 2, where that can have no children, the nearest above it that can."""
    with suppress(OSError), open("/proc/self/cgroup") as listing:
        places = {names: path for _, names, path in (line.rstrip("\n").split(":", 2) for line in listing)}
        if controller in places:
            own = f"{_ROOT}/{controller}{places[controller]}".rstrip("/")
            return own if os.path.isdir(own) else f"{_ROOT}/{controller}", False
        if os.environ.get(OWN_CONTAINER) and places.get("") in ("/", f"/{_LEAF}"):
            _delegate(controller)
        folder = f"{_ROOT}{places.get('', '/')}".rstrip("/")
        while folder.startswith(_ROOT):
            with open(f"{folder}/cgroup.subtree_control") as enabled:
                if controller in enabled.read().split():
                    return folder, True
            folder = os.path.dirname(folder)
    return None, False


def _delegate(controller: str) -> None:
    """In version 2, a container's top cgroup can share out a controller only once it has no process of its own."""
    if not os.path.exists(f"{_ROOT}/cgroup.type"):  # the machine's own top has none, and is not dsh's to change
        return
    os.makedirs(f"{_ROOT}/{_LEAF}", exist_ok=True)
    with open(f"{_ROOT}/cgroup.procs") as members:
        for pid in members.read().split():
            with suppress(ProcessLookupError):
                join(f"{_ROOT}/{_LEAF}", int(pid))
    _write(f"{_ROOT}/cgroup.subtree_control", f"+{controller}")


def _create(parent: str, folder: str) -> int:
    """It is locked while it is in use, so one that is not was left by a killed dsh."""
    gate = os.open(parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(gate, fcntl.LOCK_EX)
        for name in os.listdir(parent):
            if name.startswith(_PREFIX):
                with suppress(OSError):
                    os.close(_locked(f"{parent}/{name}"))
                    os.rmdir(f"{parent}/{name}")
        os.mkdir(folder)
        return _locked(folder)
    finally:
        os.close(gate)


def _locked(folder: str) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _write(path: str, value: int | str) -> None:
    with open(path, "w") as file:
        file.write(str(value))
