"""Run a command as an ordinary user, with or without subordinate ids, and change nothing on the machine.

    python ordinary_user.py subordinate|single FOLDER COMMAND...

The user exists only in a private mount namespace, where other account files cover the machine's. FOLDER becomes the
user's own. Started by someone other than root, the command runs as that person, and `single` hides their range.
"""

from __future__ import annotations

import ctypes
import os
import pwd
import stat
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

NAME, UID = "dsh-tester", 54321
SUBORDINATE_START, SUBORDINATE_COUNT = 3_000_000, 65536
CHECKOUT = Path(__file__).resolve().parents[2]

_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_BIND, _MS_REC, _MS_PRIVATE = 0x1000, 0x4000, 0x40000
_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int, action: str) -> None:
    if result:
        sys.exit(f"cannot {action} for the test user: {os.strerror(ctypes.get_errno())}")


def _mount(source: str, target: str | Path, kind: bytes | None, flags: int, data: bytes | None = None) -> None:
    _check(_libc.mount(os.fsencode(source), os.fsencode(target), kind, ctypes.c_ulong(flags), data), f"mount {target}")


def _enter_private_mounts() -> None:
    uid, gid = os.getuid(), os.getgid()
    _check(_libc.unshare(_CLONE_NEWNS | (_CLONE_NEWUSER if uid else 0)), "make a mount namespace")
    if uid:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
        Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
    _mount("none", "/", None, _MS_REC | _MS_PRIVATE)


def _cover(path: str, text: str) -> None:
    """The new file stays on a detached tmpfs: a deleted one could not be mounted again by a sandbox."""
    with tempfile.TemporaryDirectory() as folder:
        _mount("tmpfs", folder, b"tmpfs", 0)
        Path(folder, "file").write_text(text)
        _mount(f"{folder}/file", path, None, _MS_BIND)
        _check(_libc.umount(os.fsencode(folder)), f"unmount {folder}")


def _closed_ancestor(path: Path) -> Path | None:
    return next((parent for parent in reversed(path.parents) if not parent.stat().st_mode & stat.S_IXOTH), None)


def _make_reachable(paths: set[Path]) -> None:
    """Replace each closed folder above `paths`, such as /root, with an open one that holds only those paths."""
    closed = {path: ancestor for path in sorted(paths) if (ancestor := _closed_ancestor(path))}
    handles = {path: os.open(path, os.O_PATH) for path in closed}
    for ancestor in set(closed.values()):
        _mount("tmpfs", ancestor, b"tmpfs", 0, b"mode=755")
    for path, handle in handles.items():
        if not path.exists():
            path.mkdir(parents=True)
            _mount(f"/proc/self/fd/{handle}", path, None, _MS_BIND | _MS_REC)


def _hand_over(folder: Path) -> None:
    """Give the user what the test wrote as root, and leave what earlier runs made."""
    for parent, folders, files in os.walk(folder):
        for path in [parent, *(os.path.join(parent, name) for name in folders + files)]:
            with suppress(FileNotFoundError):  # another dsh is at work there
                if os.lstat(path).st_uid == 0:
                    os.lchown(path, UID, UID)


def _become_test_user(subordinate: bool, folder: Path) -> None:
    start = os.getcwd()
    os.umask(0o022)
    _hand_over(folder)
    _enter_private_mounts()
    _cover("/etc/passwd", Path("/etc/passwd").read_text() + f"{NAME}:x:{UID}:{UID}::{folder}:/bin/sh\n")
    _cover("/etc/group", Path("/etc/group").read_text() + f"{NAME}:x:{UID}:\n")
    for path in ("/etc/subuid", "/etc/subgid"):
        _cover(path, f"{NAME}:{SUBORDINATE_START}:{SUBORDINATE_COUNT}\n" if subordinate else "")
    _make_reachable({Path(path).resolve() for path in (folder, CHECKOUT, sys.prefix, sys.base_prefix)})
    os.chdir(start)
    os.setgroups([])
    os.setgid(UID)
    os.setuid(UID)


def _stay_this_user(subordinate: bool) -> None:
    if not subordinate:
        _enter_private_mounts()
        _cover("/etc/subuid", "")
        _cover("/etc/subgid", "")
        return
    name = pwd.getpwuid(os.getuid()).pw_name
    owners = {line.partition(":")[0] for line in Path("/etc/subuid").read_text().splitlines()}
    if not owners & {name, str(os.getuid())}:
        sys.exit(f"{name} has no range in /etc/subuid: add one with usermod --add-subuids, or run the tests as root")


def main(ids: str, folder: str, *command: str) -> None:
    subordinate = {"subordinate": True, "single": False}[ids]
    if os.getuid() == 0:
        _become_test_user(subordinate, Path(folder))
    else:
        _stay_this_user(subordinate)
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
