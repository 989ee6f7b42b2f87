"""The difference between two trees as a layer's tar archive. Equal content gives equal bytes."""

from __future__ import annotations

import tarfile
from collections.abc import Iterator

from dsh.engine.files.blobs import Blobs
from dsh.engine.files.entries import DIRECTORY, FIFO, FILE, HOST, LINKED, STAMPED, SYMLINK, Entry, unpack_xattrs
from dsh.engine.files.trees import Trees
from dsh.schema.errors import DshError
from dsh.schema.values import decode

END = bytes(2 * tarfile.BLOCKSIZE)
_WHITEOUT = ".wh."
_TYPES = {FILE: tarfile.REGTYPE, DIRECTORY: tarfile.DIRTYPE, SYMLINK: tarfile.SYMTYPE, FIFO: tarfile.FIFOTYPE}


def made_of_host_tools() -> DshError:
    return DshError("what is made of the host's own tools cannot become an image", "Start with `container | from`.")


def header(info: tarfile.TarInfo) -> bytes:
    return info.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape")


def padding(size: int) -> bytes:
    return bytes(-size % tarfile.BLOCKSIZE)


def layer_tar(trees: Trees, blobs: Blobs, before: Entry, after: Entry, epoch: int) -> Iterator[bytes]:
    """Times are no part of a snapshot's content, so all but those set on purpose become `epoch`."""
    links: dict[Entry, str] = {}
    for path, entry in _changes(trees, before, after):
        info = _info(path, entry, epoch)
        if entry.flags & LINKED and (first := links.setdefault(entry, path)) != path:
            info.type, info.linkname, info.size = tarfile.LNKTYPE, first, 0
        yield header(info)
        if info.size:
            yield from blobs.chunks(entry.ref)
            yield padding(info.size)
    yield END


def _changes(trees: Trees, before: Entry, after: Entry) -> Iterator[tuple[str, Entry]]:
    """In order, parents first. What is gone comes as an empty file with a whiteout's name."""

    def children(prefix: str, old: Entry | None, new: Entry) -> list[tuple[str, Entry | None, Entry]]:
        had, has = trees.list(old), trees.list(new)
        found: list[tuple[str, Entry | None, Entry]] = [
            (f"{prefix}{_WHITEOUT}{name}", None, Entry(FILE, 0)) for name in sorted(had.keys() - has.keys())
        ]
        for name, entry in sorted(has.items()):
            if name in had and had[name].identity == entry.identity:
                continue
            if name.startswith(_WHITEOUT):
                message = f"an image cannot hold /{prefix}{name}: a name that starts with {_WHITEOUT} marks a deletion"
                raise DshError(message, "Rename or remove it.")
            if entry.kind != SYMLINK and entry.ref.startswith(HOST):
                raise made_of_host_tools()
            found.append((prefix + name, had.get(name), entry))
        return found[::-1]

    stack = children("", before, after)
    while stack:
        path, old, entry = stack.pop()
        yield path, entry
        if entry.kind == DIRECTORY:
            stack += children(f"{path}/", old, entry)


def _info(path: str, entry: Entry, epoch: int) -> tarfile.TarInfo:
    info = tarfile.TarInfo(path)
    info.type, info.mode, info.uid, info.gid = _TYPES[entry.kind], entry.mode, entry.uid, entry.gid
    info.mtime = entry.mtime // 10**9 if entry.flags & STAMPED and entry.mtime is not None else epoch
    info.size = entry.size if entry.kind == FILE else 0
    info.linkname = entry.ref if entry.kind == SYMLINK else ""
    info.pax_headers = {f"SCHILY.xattr.{name}": decode(value) for name, value in unpack_xattrs(entry.xattrs).items()}
    return info
