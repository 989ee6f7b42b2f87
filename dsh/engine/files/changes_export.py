"""Making changes to a host folder, never through a link under it."""

from __future__ import annotations

import os
from collections.abc import Sequence

from dsh.engine.files.changes import Change, removals_first
from dsh.engine.files.host_export import HostWriter
from dsh.schema.errors import DshError

_HINT = "Nothing was written. Move it away, or export to another folder."


def write_changes(writer: HostWriter, changes: Sequence[Change], folder: str) -> None:
    """Nothing is written if something is in the way. A removed directory stays if it holds other files."""
    folder = os.path.realpath(folder)
    if os.path.exists(folder) and not os.path.isdir(folder):
        raise DshError(f"{folder} is not a folder", _HINT)
    removed = {change.path for change in changes if change.after is None}
    try:
        steps = [change for change in removals_first(changes) if _is_needed(change, folder, removed)]
        os.makedirs(folder, exist_ok=True)
        for change in steps:
            _make(writer, change, os.path.join(folder, *change.parts))
    except OSError as error:
        hint = "Check its permissions and free space."
        raise DshError(f"cannot change {error.filename}: {error.strerror}", hint) from error


def _is_needed(change: Change, folder: str, removed: set[str]) -> bool:
    """Raises if the change cannot be made safely."""
    parts = change.parts
    for depth in range(1, len(parts) + change.is_directory):
        parent = "/".join(parts[:depth])
        if _is_folder(path := f"{folder}/{parent}"):
            continue
        if parent in removed or not os.path.lexists(path):
            return change.after is not None
        if os.path.islink(path):
            raise DshError(f"cannot change {change.path}: {path} is a symbolic link", _HINT)
        if change.after is None:
            return False
        raise DshError(f"cannot write {change.path}: {path} is not a folder", _HINT)
    path = f"{folder}/{change.path}"
    if not change.is_directory and _is_folder(path) and not _is_emptied(folder, change.path, removed):
        raise DshError(f"cannot change the file {path}: a folder is there", _HINT)
    return change.after is not None or os.path.lexists(path)


def _is_emptied(folder: str, path: str, removed: set[str]) -> bool:
    if not _is_folder(f"{folder}/{path}"):
        return path in removed
    names = os.listdir(f"{folder}/{path}")
    return f"{path}/" in removed and all(_is_emptied(folder, f"{path}/{name}", removed) for name in names)


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _make(writer: HostWriter, change: Change, path: str) -> None:
    if change.after is None:
        if not change.is_directory:
            os.unlink(path)
        elif not os.listdir(path):
            os.rmdir(path)
    elif change.is_directory:
        os.makedirs(path, change.after.mode & 0o777 | 0o700, exist_ok=True)
    else:
        writer.file(change.after._replace(mtime=None), path)  # dated now, so that `make` sees the change
