"""The folder that all dsh processes share: a SQLite index, blobs, layers, volumes and scratch space."""

from __future__ import annotations

import hashlib
import json
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from dsh.hints import Any
from dsh.schema.errors import DshError

FORMAT = 1
_FOLDERS = ("blobs", "layers", "volumes", "scratch", "empty", "stage")
_TABLES = """
CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value BLOB);
CREATE TABLE IF NOT EXISTS trees (id TEXT PRIMARY KEY, entries BLOB);
CREATE TABLE IF NOT EXISTS blobs (digest TEXT PRIMARY KEY, data BLOB);
CREATE TABLE IF NOT EXISTS files (digest TEXT, layer TEXT, path BLOB, PRIMARY KEY (digest, layer)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS layers (
    id TEXT PRIMARY KEY, parent TEXT, ids TEXT, tree TEXT, wanted TEXT, origin TEXT, weight INTEGER, made REAL);
CREATE INDEX IF NOT EXISTS layers_by_tree ON layers (tree);
CREATE INDEX IF NOT EXISTS layers_by_wanted ON layers (wanted) WHERE wanted IS NOT NULL;
CREATE INDEX IF NOT EXISTS layers_by_origin ON layers (origin, made) WHERE origin IS NOT NULL;
CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, result TEXT, used REAL);
CREATE TABLE IF NOT EXISTS pins (id TEXT PRIMARY KEY, data TEXT);
CREATE TABLE IF NOT EXISTS host_folders (path BLOB PRIMARY KEY, files TEXT);
INSERT OR IGNORE INTO settings VALUES ('salt', randomblob(32));
"""


class Store:
    def __init__(self, root: str) -> None:
        self.root = root
        self._lock = threading.RLock()
        with self._translating():
            os.makedirs(root, mode=0o700, exist_ok=True)
            self._index = sqlite3.connect(
                self.path("index.db"), timeout=120, isolation_level=None, check_same_thread=False
            )
            version = self._index.execute("PRAGMA user_version").fetchone()[0]
            self._index.execute("PRAGMA synchronous = NORMAL")
            if version == 0:
                self._create()
            elif version != FORMAT:
                raise DshError(
                    f"the store at {root} has format {version}, and this dsh reads format {FORMAT}",
                    "Upgrade dsh, or set DSH_HOME to another folder.",
                )

    def _create(self) -> None:
        import fcntl

        os.chmod(self.root, 0o700)  # layers hold setuid files
        for folder in _FOLDERS:
            os.makedirs(self.path(folder), exist_ok=True)
        with open(self.path("locks"), "a") as lock:  # SQLite does not wait its turn to change the journal mode
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._index.execute("PRAGMA synchronous = OFF")
            self._index.execute("PRAGMA journal_mode = WAL")
            self._index.executescript(f"BEGIN IMMEDIATE; {_TABLES} PRAGMA user_version = {FORMAT}; COMMIT;")
            self._index.execute("PRAGMA synchronous = NORMAL")

    def path(self, *parts: str) -> str:
        return os.path.join(self.root, *parts)

    def rows(self, query: str, *parameters: object) -> list[Any]:
        with self._lock, self._translating():
            return self._index.execute(query, parameters).fetchall()

    def value(self, query: str, *parameters: object) -> Any:
        rows = self.rows(query, *parameters)
        return rows[0][0] if rows else None

    def write_rows(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        with self.transaction():
            self._index.executemany(statement, rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock, self._translating():
            if self._index.in_transaction:
                yield
                return
            try:
                self._index.execute("BEGIN IMMEDIATE")
                yield
                self._index.execute("COMMIT")
            finally:
                self._index.rollback()

    def result(self, key: str) -> Any:
        text = self.value("SELECT result FROM results WHERE key = ?", key)
        return None if text is None else json.loads(text)

    def record(self, key: str, result: object) -> None:
        self.rows("INSERT OR REPLACE INTO results VALUES (?, ?, ?)", key, json.dumps(result), time.time())

    def close(self) -> None:
        with self._lock:
            self._index.close()

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            damaged = type(error) is sqlite3.DatabaseError
            hint = "Delete that folder; it holds a cache" if damaged else "Check its permissions and free space"
            message = f"cannot use the store at {self.root}: {cause}"
            raise DshError(message, f"{hint}, or set DSH_HOME to another folder.") from error


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
