"""A build's context: the Dockerfile, and the files that .dockerignore leaves."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence

from dsh.engine.client import Engine
from dsh.engine.files import edits
from dsh.engine.files.entries import FILE, Entry, Snapshot
from dsh.engine.files.paths import locate, lookup, split
from dsh.engine.files.selection import Selection
from dsh.schema.context import Context
from dsh.schema.errors import DshError, nearest
from dsh.schema.records import Record
from dsh.syntax.source import Source, decode_source

_LARGEST = 16 << 20


def read_context(ctx: Context, directory: Record, dockerfile: str) -> tuple[Source, Snapshot]:
    if posixpath.normpath(dockerfile).partition("/")[0] == "..":
        hint = f"Put it in first: `with-file Dockerfile {dockerfile}`."
        raise DshError(f"{dockerfile} is outside the Directory that is built", hint)
    engine = ctx.session.part(Engine)
    rule_files = (f"{dockerfile}.dockerignore", ".dockerignore")
    few = _only(ctx, directory, (dockerfile, *rule_files))
    root = few or ctx.evaluate(directory).root
    source = _read(engine, root, dockerfile)
    if source is None:
        raise DshError(f"there is no file {dockerfile} to build", _other_dockerfile(engine, root, dockerfile))
    rules = next(filter(None, (_read(engine, root, name) for name in rule_files)), Source("", ""))
    patterns = [line.strip() for line in rules.text.splitlines() if not line.startswith("#")]
    # `.` would leave out everything, so Docker passes over it.
    patterns = [pattern for pattern in patterns if pattern.strip("/") not in ("", ".")]
    try:
        selection = Selection.of(exclude=patterns)
    except DshError as error:
        raise DshError(f"{rules.name}: {error.message}", error.hint) from error
    if few and patterns:
        directory = _narrowed(directory, "exclude", [*patterns, *directory.arguments.get("exclude", ())])  # type: ignore[misc]
    snapshot: Snapshot = ctx.evaluate(directory).snapshot
    return source, snapshot._replace(root=edits.select(engine.trees, engine.blobs, snapshot.root, selection))


def _other_dockerfile(engine: Engine, root: Entry, wanted: str) -> str:
    folder, name = posixpath.split(wanted)
    listing = engine.trees.list(locate(engine.trees, root, f"{wanted}/..").entry)
    files = [each for each, entry in listing.items() if entry.kind == FILE and not each.endswith(".dockerignore")]
    likely = (each for each in sorted(files) if re.search("dockerfile|containerfile", each.lower()))
    if close := nearest(name, files) or next(likely, None):
        return f"Did you mean `--dockerfile {posixpath.join(folder, close)}`?"
    return "Give --dockerfile its path inside the Directory."


def _only(ctx: Context, directory: Record, paths: Sequence[str]) -> Entry | None:
    """A few files of a host folder that has not been read yet, so that what they ignore never is. Else None."""
    is_unread = repr(directory.function) == "Host.directory" and ctx.session.evaluator.known(directory) is None
    if not is_unread or "include" in directory.arguments or re.search(r"[*?[\\!\s]|\.\./", "".join(paths)):
        return None
    root: Entry = ctx.evaluate(_narrowed(directory, "include", list(paths))).root
    first, *others = (lookup(ctx.session.part(Engine).trees, root, split(path)) for path in paths)
    # A link may lead to a file that was not read.
    return root if first and all(entry.kind == FILE for entry in (first, *others) if entry) else None


def _narrowed(directory: Record, flag: str, patterns: list[str]) -> Record:
    """It reads less than its author was allowed to, so it needs no new check."""
    arguments = {**directory.arguments, flag: patterns}
    return Record(directory.function, directory.receiver, arguments, directory.author, directory.origin)


def _read(engine: Engine, root: Entry, path: str) -> Source | None:
    entry = locate(engine.trees, root, path).entry
    if entry is None or entry.kind != FILE:
        return None
    if entry.size > _LARGEST:
        raise DshError(f"{path} is larger than {_LARGEST >> 20} MiB", "Check that it is the file you mean.")
    return decode_source(path, engine.blobs.read(entry.ref))
