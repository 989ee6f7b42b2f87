"""Exports that ask first. A container that can write to .git can run code on the host, through hooks or settings."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress

from dsh.engine.client import Engine
from dsh.engine.files.entries import DIRECTORY, FILE, Entry
from dsh.engine.files.paths import split
from dsh.engine.files.trees import Trees
from dsh.schema.context import Context
from dsh.schema.errors import DshError

_ELSEWHERE = "Export to another folder"


def confirm(ctx: Context, danger: str, other_way: str) -> None:
    asker = ctx.session.asker
    if asker is None or asker.choose(f"This export would {danger}. Go on?", ("yes", "no")) != "yes":
        hint = f"{other_way}, or run it at the prompt." if asker is None else f"{other_way}."
        raise DshError(f"this export would {danger}", hint)


def is_in_git_folder(path: str) -> bool:
    return ".git" in split(path.lower())  # a Mac's disk ignores letter case


def check_file(ctx: Context, real: str) -> str:
    """Gives the path back."""
    if is_in_git_folder(real):
        confirm(ctx, f"write into a git folder, at {real}", _ELSEWHERE)
    return real


def check_directory(ctx: Context, root: Entry, path: str, wipe: bool) -> None:
    folder = os.path.realpath(path)
    if wipe and (danger := _danger_of_wiping(ctx, folder)):
        confirm(ctx, danger, _ELSEWHERE)
    elif is_in_git_folder(folder):
        confirm(ctx, f"write into a git folder, at {folder}", _ELSEWHERE)
    elif met := next(_git_folders_met(ctx.session.part(Engine).trees, root, folder), None):
        other_way = f"First use `without-directory {os.path.relpath(met, folder)}`"
        confirm(ctx, f"write into a git folder, at {met}", other_way)


def _danger_of_wiping(ctx: Context, folder: str) -> str | None:
    home = ctx.session.environ.get("HOME") or os.path.expanduser("~")
    for precious, what in ((home, "your home folder"), (ctx.session.settings.store_dir, "dsh's store")):
        if os.path.commonpath([folder, os.path.realpath(precious)]) == folder:
            return f"wipe {folder}, which holds {what}"
    for parent, folders, files in os.walk(folder):
        if ".git" in folders or ".git" in files:
            return f"remove {parent}/.git"
    return None


def _git_folders_met(trees: Trees, root: Entry, folder: str) -> Iterator[str]:
    """At any depth. Only folders that both sides have are entered."""
    waiting = [(root, folder)]
    while waiting:
        directory, folder = waiting.pop()
        for name, entry in trees.list(directory).items():
            path = f"{folder}/{name}"
            if name.lower() == ".git":
                if os.path.lexists(path) and not _is_unchanged(entry, path):
                    yield path
            elif entry.kind == DIRECTORY and os.path.isdir(path) and not os.path.islink(path):
                waiting.append((entry, path))


def _is_unchanged(entry: Entry, path: str) -> bool:
    """A submodule's .git is a file, which a copy of the project brings back as it was."""
    if entry.kind == FILE and os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == entry.ref
    return False
