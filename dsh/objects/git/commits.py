"""A commit's files, and how it relates to others."""

from __future__ import annotations

import os

from dsh.engine.client import Engine
from dsh.engine.files import edits
from dsh.engine.files.entries import DIRECTORY, FILE, Entry, Snapshot
from dsh.engine.files.paths import lookup, split, walk
from dsh.engine.files.selection import Selection
from dsh.engine.files.trees import EMPTY, Trees
from dsh.engine.git.checkout import Wanted, fetch_history, snapshot_of
from dsh.engine.git.local import Local
from dsh.objects.changeset.state import Changeset
from dsh.objects.directory.state import Directory
from dsh.objects.fields import fields
from dsh.objects.git.repository import GitRef, GitRepository, git_for
from dsh.schema.context import Context
from dsh.schema.declare import function
from dsh.schema.errors import DshError
from dsh.schema.values import decode

FIELDS = fields(
    "GitRef",
    "git . | head",
    ("commit", "String", "The commit's id.", None),
    ("ref", "String", "Its full name, or else the commit's id.", "refs/heads/main"),
)


@function(example="git . | head | tree --discard-git-dir | entries", output="README", step=True)
def tree(
    self: GitRef, ctx: Context, *, discard_git_dir: bool = False, depth: int = 1, include_tags: bool = False
) -> Directory:
    """Its files, with those of its submodules.

    discard_git_dir: Leave out .git.
    depth: How many commits .git holds; 0 or less is all.
    include_tags: Put the tags of those commits in .git, for `git describe`.
    """
    wanted = Wanted(self.commit, self.ref, not discard_git_dir, min(max(depth, 0), 2**30), include_tags)
    root, cached = snapshot_of(ctx.session.part(Engine), git_for(ctx), self.source, wanted)
    if ctx.activity is not None:
        ctx.activity.cached = cached
    return Directory(Snapshot(root))


@function(example="git . | head | common-ancestor $(git . | tag v1.0.0) | commit", step=True)
def common_ancestor(self: GitRef, ctx: Context, other: GitRef) -> GitRef:
    """The newest commit in the history of both, as `git merge-base` finds it.

    other: A ref of this repository or of a fork.
    """
    git = git_for(ctx)
    fetch_history(git, self.source, self.commit)
    theirs = fetch_history(git, other.source, other.commit)[0]
    with self.source.holding(git, self.commit, depth=0) as ours:
        borrowed = '"' + os.path.join(theirs, "objects").replace("\\", "\\\\").replace('"', '\\"') + '"'
        both = git._replace(environment={**git.environment, "GIT_ALTERNATE_OBJECT_DIRECTORIES": borrowed})
        found = both.attempt(ours, "merge-base", self.commit, other.commit)
    if not found:
        hint = "If one is in a shallow checkout, fetch its history first."
        raise DshError(f"{self.ref} and {other.ref} have no commit in common", hint)
    return GitRef(self.source, found, found)


@function(example="_echo new > NEWS; git . | uncommitted | added-paths", step=True)
def uncommitted(self: GitRepository, ctx: Context) -> Changeset:
    """What `git status` would list: from the last commit to the files beside it. For a server's, nothing."""
    engine, git, source = ctx.session.part(Engine), git_for(ctx), self.source
    before = after = EMPTY
    if isinstance(source, Local) and source.files is not None:
        trees, files = engine.trees, source.files
        if commit := source.refs(git).commit_of("HEAD"):
            before = snapshot_of(engine, git, source.without_fetching(), Wanted(commit))[0]
        selection = Selection.of(exclude=["**/.git"], gitignore=True)
        if (rules := lookup(trees, files, (".git", "info", "exclude"))) and rules.kind == FILE:
            selection = selection.with_ignore_rules(decode(engine.blobs.read(rules.ref)), "")
        after = edits.select(trees, engine.blobs, files, selection)
        for path, entry in walk(trees, before):  # no rule hides a file that is tracked
            parts = split(path)
            if entry.kind != DIRECTORY and not lookup(trees, after, parts) and (there := lookup(trees, files, parts)):
                after = after if there.kind == DIRECTORY else edits.put(trees, after, parts, there)
        before, after = _as_git_sees(trees, before), _as_git_sees(trees, after)
    return Changeset(Directory(Snapshot(before)), Directory(Snapshot(after)))


def _as_git_sees(trees: Trees, entry: Entry) -> Entry:
    """Of a mode git knows one bit, and it knows no empty directory."""
    if entry.kind != DIRECTORY:
        return entry._replace(mode=0o755 if entry.mode & 0o100 else 0o644) if entry.kind == FILE else entry
    children = {name: _as_git_sees(trees, child) for name, child in trees.list(entry).items()}
    return trees.directory({name: child for name, child in children.items() if child.ref != EMPTY.ref})
