"""File content by its SHA-256. Small content lives in the index, large in a file, and a step's own in its layer."""

from __future__ import annotations

import hashlib
import io
import os
from collections.abc import Callable, Iterator
from contextlib import suppress

from dsh.engine.files.entries import HOST
from dsh.engine.files.trees import host_path_of
from dsh.engine.scratch import Scratch
from dsh.engine.store import Store
from dsh.hints import BinaryIO
from dsh.schema.errors import DshError

SMALL = 64 * 1024
CHUNK = 1024 * 1024
NOTHING = hashlib.sha256().hexdigest()


class Blobs:
    def __init__(self, store: Store, scratch: Scratch) -> None:
        self._store = store
        self.scratch = scratch
        self.read_elsewhere: Callable[[str], Iterator[bytes]] | None = None  # for files of subordinate ids

    def put(self, data: bytes) -> str:
        with BlobWriter(self) as writer:
            writer.write(data)
            return writer.finish()

    def put_small(self, contents: dict[str, bytes]) -> None:
        new = [(digest, data) for digest, data in contents.items() if data and not self._is_small(digest)]
        if new:
            self._store.write_rows("INSERT OR IGNORE INTO blobs VALUES (?, ?)", new)

    def path(self, digest: str) -> str:
        return self._store.path("blobs", digest)

    def has(self, digest: str) -> bool:
        return digest == NOTHING or self._is_small(digest) or os.path.exists(self.path(digest))

    def open(self, digest: str) -> BinaryIO:
        if digest.startswith(HOST):
            return _open(host_path_of(digest))
        data = b"" if digest == NOTHING else self._store.value("SELECT data FROM blobs WHERE digest = ?", digest)
        if data is not None:
            return io.BytesIO(data)
        places = self._store.rows("SELECT layer, path FROM files WHERE digest = ? LIMIT 8", digest)
        in_layers = [self._store.path("layers", layer, os.fsdecode(path)) for layer, path in places]
        for path in (*in_layers, self.path(digest)):
            with suppress(FileNotFoundError):
                return _open(path)
        raise DshError("a file's content is no longer in the store", "Make it again, with --no-cache if this repeats.")

    def chunks(self, digest: str) -> Iterator[bytes]:
        try:
            source = self.open(digest)
        except PermissionError as error:
            if self.read_elsewhere is None or digest.startswith(HOST):
                raise DshError(f"cannot read {error.filename}: permission denied", "Leave that file out.") from error
            yield from self.read_elsewhere(digest)
            return
        with source:
            while chunk := source.read(CHUNK):
                yield chunk

    def read(self, digest: str) -> bytes:
        return b"".join(self.chunks(digest))

    def _is_small(self, digest: str) -> bool:
        return bool(self._store.value("SELECT 1 FROM blobs WHERE digest = ?", digest))


class BlobWriter:
    """Takes content of any size in bounded memory. Leaving the block without `finish` stores nothing."""

    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._hash = hashlib.sha256()
        self._buffer = bytearray()
        self._spill: BinaryIO | None = None
        self.size = 0

    def write(self, data: bytes) -> None:
        self._hash.update(data)
        self.size += len(data)
        if self._spill is None and self.size > SMALL:
            self._spill = open(self._blobs.scratch.new_path(), "wb")  # noqa: SIM115
            self._spill.write(self._buffer)
        if self._spill is None:
            self._buffer += data
        else:
            self._spill.write(data)

    def finish(self) -> str:
        digest = self._hash.hexdigest()
        if self._spill is None:
            self._blobs.put_small({digest: bytes(self._buffer)})
        else:
            self._spill.close()
            os.rename(self._spill.name, self._blobs.path(digest))
            self._spill = None
        return digest

    def __enter__(self) -> BlobWriter:
        return self

    def __exit__(self, *_: object) -> None:
        if self._spill is not None:
            os.unlink(self._spill.name)
            with suppress(OSError):  # a full disk fails again here
                self._spill.close()


def _open(path: str) -> BinaryIO:
    return open(path, "rb", buffering=0, opener=lambda path, flags: os.open(path, flags | os.O_NOFOLLOW))
