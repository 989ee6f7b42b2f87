"""New trees from old. Each edit costs only the directories that it touches."""

from __future__ import annotations

from collections.abc import Callable

from dsh.engine.files.blobs import Blobs
from dsh.engine.files.entries import DIRECTORY, FILE, STAMPED, Entry
from dsh.engine.files.paths import Parts, PathError, locate, lookup
from dsh.engine.files.selection import KEEP, SKIP, Selection
from dsh.engine.files.trees import EMPTY, Trees
from dsh.schema.values import decode


def put(trees: Trees, root: Entry, parts: Parts, entry: Entry | None, new_parent: Entry = EMPTY) -> Entry:
    """Set or, with None, remove what is at `parts`. Missing parents are made like `new_parent`."""
    if not parts:
        return entry or trees.directory({}, root)
    if entry is None and lookup(trees, root, parts) is None:
        return root
    parents = [root]
    for name in parts[:-1]:
        found = trees.list(parents[-1]).get(name)
        parents.append(found if found is not None and found.kind == DIRECTORY else new_parent)
    for name, parent in zip(reversed(parts), reversed(parents), strict=True):
        tree = dict(trees.list(parent))
        if entry is None:
            del tree[name]
        else:
            tree[name] = entry
        entry = trees.directory(tree, parent)
    assert entry is not None
    return entry


def merge(trees: Trees, root: Entry, parts: Parts, source: Entry, new_parent: Entry = EMPTY) -> Entry:
    """Copy a directory's entries into `parts`, as `cp -r` would: a link to a directory there is followed."""
    through_links: list[tuple[str, Entry]] = []

    def overlay(lower: Entry, upper: Entry, like: Entry, path: str) -> Entry:
        tree = dict(trees.list(lower))
        if not tree:
            return like._replace(ref=upper.ref, size=upper.size)
        for name, entry in trees.list(upper).items():
            existing = tree.get(name)
            if entry.kind != DIRECTORY or existing is None:
                tree[name] = entry
            elif existing.kind == DIRECTORY:
                tree[name] = overlay(existing, entry, entry, f"{path}/{name}")
            elif _is_directory(trees, root, f"{path}/{name}"):
                through_links.append((f"{path}/{name}", entry))
            else:
                tree[name] = entry
        return trees.directory(tree, like)

    existing = lookup(trees, root, parts)
    merged = overlay(existing, source, existing, "/".join(parts)) if existing else source
    root = put(trees, root, parts, merged, new_parent)
    for path, entry in through_links:
        root = merge(trees, root, locate(trees, root, path).parts, entry, new_parent)
    return root


def _is_directory(trees: Trees, root: Entry, path: str) -> bool:
    try:
        entry = locate(trees, root, path).entry
    except PathError:
        return False
    return entry is not None and entry.kind == DIRECTORY


def transform(trees: Trees, entry: Entry, change: Callable[[Entry], Entry]) -> Entry:
    """Change an entry and all that is under it."""
    if entry.kind == DIRECTORY:
        tree = {name: transform(trees, child, change) for name, child in trees.list(entry).items()}
        entry = trees.directory(tree, entry)
    return change(entry)


def stamp(trees: Trees, entry: Entry, seconds: int) -> Entry:
    return transform(trees, entry, lambda each: each._replace(mtime=seconds * 10**9, flags=each.flags | STAMPED))


def select(trees: Trees, blobs: Blobs, directory: Entry, selection: Selection, prefix: str = "") -> Entry:
    if selection.keeps_all:
        return directory
    listing = trees.list(directory)
    if prefix and ".git" in listing:  # a submodule has only its own rules
        selection = selection._replace(rules=())
    if selection.gitignore and (rules := listing.get(".gitignore")) and rules.kind == FILE:
        selection = selection.with_ignore_rules(decode(blobs.read(rules.ref)), prefix)
    tree = {}
    for name, entry in listing.items():
        verdict = selection.verdict(prefix + name, entry.kind == DIRECTORY)
        if verdict != SKIP and entry.kind == DIRECTORY:
            entry = select(trees, blobs, entry, selection, f"{prefix}{name}/")
        if verdict == KEEP or (verdict != SKIP and entry.ref != EMPTY.ref):
            tree[name] = entry
    return trees.directory(tree, directory)


def additions(trees: Trees, before: Entry, after: Entry) -> Entry:
    """What `after` holds that is new or changed, times aside."""
    old, tree = trees.list(before), {}
    for name, entry in trees.list(after).items():
        existing = old.get(name)
        if existing is None or existing.kind != entry.kind:
            tree[name] = entry
        elif existing.identity != entry.identity:
            tree[name] = additions(trees, existing, entry) if entry.kind == DIRECTORY else entry
    return trees.directory(tree, after)
