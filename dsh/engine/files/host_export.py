"""Write a snapshot's files to the host: each one atomically, and never through a link under the target."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from dsh.engine.files.blobs import Blobs
from dsh.engine.files.entries import DIRECTORY, FILE, STAMPED, SYMLINK, Entry
from dsh.engine.files.trees import Trees
from dsh.engine.scratch import remove
from dsh.schema.cancellation import Cancellation
from dsh.schema.errors import DshError

_SAFE_MODE = 0o777  # a container must not hand the host a setuid program
_HALF_WRITTEN = ".dsh-export-"


class HostWriter:
    def __init__(self, trees: Trees, blobs: Blobs, cancellation: Cancellation) -> None:
        self._trees, self._blobs, self._cancellation = trees, blobs, cancellation

    def directory(self, root: Entry, path: str, wipe: bool = False) -> None:
        with _writing(path):
            os.makedirs(path, exist_ok=True)
        self._fill(root, os.path.realpath(path), wipe)

    def stream(self, chunks: Iterable[bytes], path: str) -> None:
        """Write a file whose content is not in the store."""
        self.file(Entry(FILE, 0o644), path, chunks)

    def file(self, entry: Entry, path: str, chunks: Iterable[bytes] | None = None) -> None:
        with _writing(path):
            if os.path.exists(path) and not (os.path.isfile(path) or os.path.islink(path)):
                raise DshError(f"cannot write {path}: it is not a regular file", "Export to another path.")
            os.makedirs(os.path.dirname(path), exist_ok=True)
            self._replace(entry, path, chunks)

    def _fill(self, directory: Entry, folder: str, wipe: bool) -> None:
        tree = self._trees.list(directory)
        for name, entry in tree.items():
            self._cancellation.check()
            with _writing(path := f"{folder}/{name}"):
                self._place(entry, path, wipe)
        for name in set(os.listdir(folder)) - set(tree) if wipe else ():
            with _writing(path := f"{folder}/{name}"):
                remove(path)

    def _place(self, entry: Entry, path: str, wipe: bool) -> None:
        is_folder = os.path.isdir(path) and not os.path.islink(path)
        if entry.kind == DIRECTORY:
            if not is_folder:
                remove(path)
                os.mkdir(path, 0o700)
            elif not os.access(path, os.W_OK | os.X_OK):
                os.chmod(path, 0o700)
            self._fill(entry, path, wipe)
            if stat.S_IMODE(os.lstat(path).st_mode) & _SAFE_MODE != entry.mode & _SAFE_MODE:
                os.chmod(path, entry.mode & _SAFE_MODE)
            if entry.mtime is not None and entry.flags & STAMPED:
                os.utime(path, ns=(entry.mtime, entry.mtime))
            return
        if is_folder:
            if os.listdir(path) and not wipe:
                raise DshError(f"cannot write the file {path}: a folder is there", "Move it away, or use --wipe.")
            remove(path)
        self._replace(entry, path)

    def _replace(self, entry: Entry, path: str, chunks: Iterable[bytes] | None = None) -> None:
        draft = os.path.join(os.path.dirname(path), _HALF_WRITTEN + os.urandom(6).hex())
        try:
            if entry.kind == SYMLINK:
                os.symlink(entry.ref, draft)
            elif entry.kind == FILE:
                self._write(entry, draft, chunks or self._blobs.chunks(entry.ref))
            else:
                os.mkfifo(draft, entry.mode & _SAFE_MODE)
            if entry.mtime is not None:
                os.utime(draft, ns=(entry.mtime, entry.mtime), follow_symlinks=False)
            os.rename(draft, path)
        except BaseException:
            with suppress(OSError):
                os.unlink(draft)
            raise

    def _write(self, entry: Entry, draft: str, chunks: Iterable[bytes]) -> None:
        """Where the system allows, the file has no name until it is whole, so a kill leaves nothing."""
        try:
            descriptor, named = os.open(os.path.dirname(draft), os.O_TMPFILE | os.O_WRONLY, 0o600), False
        except (AttributeError, OSError):
            descriptor, named = os.open(draft, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600), True
        with open(descriptor, "wb") as file:
            for chunk in chunks:
                self._cancellation.check()
                file.write(chunk)
            file.flush()
            os.fchmod(descriptor, entry.mode & _SAFE_MODE)
            if not named:  # a dir_fd makes Python call linkat, which can follow the link
                os.link(f"/proc/self/fd/{descriptor}", draft, src_dir_fd=descriptor, follow_symlinks=True)


@contextmanager
def _writing(path: str) -> Iterator[None]:
    try:
        yield
    except (FileExistsError, NotADirectoryError) as error:
        raise DshError(f"cannot write {path}: a file is in the way", "Export to another path.") from error
    except OSError as error:
        raise DshError(f"cannot write {path}: {error.strerror}", "Check its permissions and free space.") from error
