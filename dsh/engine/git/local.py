"""A repository inside a snapshot. Git is given a copy of its objects and refs, and never its settings or hooks."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dsh.engine.client import Engine
from dsh.engine.files.entries import DIRECTORY, FILE, Entry
from dsh.engine.files.paths import lookup, split, walk
from dsh.engine.git import urls
from dsh.engine.git.program import Git
from dsh.engine.git.sources import FULL_ID, Refs, Source
from dsh.engine.git.urls import GitUrl
from dsh.engine.store import key_of
from dsh.schema.errors import DshError
from dsh.schema.values import decode

_SAFE = r"HEAD|shallow|packed-refs|refs/.+|objects/[0-9a-f]{2}/[0-9a-f]+|objects/pack/[\w-]+\.(pack|idx)"


class Local(Source):
    def __init__(
        self, engine: Engine, folder: Entry, files: Entry | None, other: Callable[[Git, GitUrl, str], Source | None]
    ) -> None:
        """`folder` is the .git, and `files` the checkout around it. `other` opens a submodule that is not in it."""
        self._engine, self._folder, self.files, self._other = engine, folder, files, other
        self._copying = threading.Lock()
        self._copy = ""
        self.key = key_of(folder.content, files and files.content)[:32]

    @classmethod
    def find(cls, engine: Engine, root: Entry, other: Callable[[Git, GitUrl, str], Source | None]) -> Local:
        folder = engine.trees.list(root).get(".git")
        if _is_repository(engine, folder) and folder:
            return cls(engine, folder, root, other)
        if _is_repository(engine, root):
            return cls(engine, root, None, other)
        if folder is not None and folder.kind != DIRECTORY:
            hint = "Use the main checkout, not a linked worktree or a submodule."
            raise DshError("this directory's .git only points to a repository outside it", hint)
        raise DshError("this directory is not a git repository", "Use a checkout's root, with its .git folder.")

    def without_fetching(self) -> Local:
        local = Local(self._engine, self._folder, self.files, lambda *_: None)
        local._copy, local.key = self._copy, f"{self.key} alone"
        return local

    def refs(self, git: Git) -> Refs:
        return Refs.parse(git.run(self._copied(git), "ls-remote", "--symref", "."))

    @contextmanager
    def holding(self, git: Git, commit: str, depth: int, tags: bool = False) -> Iterator[str]:
        yield self._copied(git)

    def submodule(self, git: Git, name: str, path: str, url: str) -> Source | None:
        trees = self._engine.trees
        files = self.files and lookup(trees, self.files, split(path))
        for folder in (lookup(trees, self._folder, ("modules", *split(name))), trees.list(files).get(".git")):
            if folder and _is_repository(self._engine, folder):
                return Local(self._engine, folder, files, self._other)
        return self._other(git, *urls.parse(url)) if urls.is_url(url) else None

    def _copied(self, git: Git) -> str:
        with self._copying:
            if not self._copy:
                trees, copy = self._engine.trees, self._engine.scratch.new_path()
                git.create(copy, self._any_id(), bare=True)
                for path, entry in walk(trees, self._folder):
                    if entry.kind == FILE and re.fullmatch(_SAFE, path):
                        self._engine.host_writer(git.cancellation).file(entry._replace(mode=0o644), f"{copy}/{path}")
                self._copy = copy
            return self._copy

    def _any_id(self) -> str:
        """Its length tells the hash function, which the settings would otherwise."""
        trees = self._engine.trees
        refs = trees.list(self._folder).get("refs")
        loose = [entry for _, entry in walk(trees, refs)] if refs else []
        for entry in (*loose, *(trees.list(self._folder).get(name) for name in ("HEAD", "packed-refs"))):
            text = decode(self._engine.blobs.read(entry.ref)) if entry and entry.kind == FILE else ""
            if found := re.search(rf"\b({FULL_ID})\b", text):
                return found[0]
        return ""


def _is_repository(engine: Engine, folder: Entry | None) -> bool:
    return {"HEAD", "objects"} <= engine.trees.list(folder).keys()
