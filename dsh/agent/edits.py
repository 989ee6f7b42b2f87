"""The files that the agent has changed in a Directory, or in a Container's working directory, and not yet applied."""

from __future__ import annotations

import hashlib
import os
import stat

from dsh.engine.client import Engine
from dsh.engine.files import edits as tree_edits
from dsh.engine.files.changes import Change, list_changes
from dsh.engine.files.changes_export import write_changes
from dsh.engine.files.changes_merge import merge_changes
from dsh.engine.files.checkouts import checkout_root, with_checkout_rules
from dsh.engine.files.entries import DIRECTORY, FILE, SYMLINK, Entry
from dsh.engine.files.paths import lookup
from dsh.engine.files.selection import Selection
from dsh.engine.files.trees import EMPTY
from dsh.hints import NamedTuple
from dsh.objects.container.editor import ContainerEditor
from dsh.objects.directory.state import Directory
from dsh.schema.context import Context
from dsh.schema.errors import DshError
from dsh.schema.records import Record

WORKSPACE = "workspace"
EDITABLE = ("Directory", "Container")
_PRIVATE = ["**/.git", "**/.env*", "**/.denv*"]


def workspace_recipe(ctx: Context) -> Record | None:
    """The project's files, in a git checkout."""
    if checkout_root(ctx.project) is None:
        return None
    return ctx.build(
        ctx.build(None, "host"), "directory", {"path": ctx.project, "gitignore": True, "exclude": _PRIVATE}
    )


class Edits(NamedTuple):
    source: Record  # the user's own value, which may follow the host
    base: Record  # what the changes are measured against
    current: Record
    folder: str  # where they are applied

    @classmethod
    def start(cls, ctx: Context, source: Record, base: Record) -> Edits:
        link = source
        while link.receiver is not None and link.receiver.type == "Directory" and link.function.name != "directory":
            link = link.receiver
        on_host = source.type == "Directory" and repr(link.function) == "Host.directory"
        return cls(source, base, base, str(link.arguments["path"]) if on_host else ctx.project)

    def changes(self, ctx: Context) -> list[Change]:
        """Without what git would ignore, and without .git, .env and .denv files."""
        engine = ctx.session.part(Engine)
        _, before, after = self._files(ctx)
        selection = with_checkout_rules(Selection.of(gitignore=True), os.path.realpath(self.folder))
        wanted = tree_edits.select(engine.trees, engine.blobs, after, selection)
        private = Selection.of(exclude=_PRIVATE)
        return [
            change
            for change in list_changes(engine.trees, before, after)
            if private.verdict("/".join(change.parts).lower(), change.is_directory) == "keep"
            and (change.before is not None or lookup(engine.trees, wanted, change.parts) is not None)
        ]

    def refreshed(self, ctx: Context) -> tuple[Edits, list[str]]:
        """With the user's new edits on the host merged in, and the paths where both had changed the same lines."""
        if not self.source.volatile:
            return self, []
        engine, fresh = ctx.session.part(Engine), ctx.pin(self.source)
        place, before, after = self._files(ctx)
        theirs = _files_at(ctx, fresh, place)
        if theirs.content == before.content:
            return self, []
        changes = list_changes(engine.trees, before, after)
        if not changes and self.current.type == "Directory":
            return self._replace(base=fresh, current=fresh), []
        root, conflicts = merge_changes(engine.trees, engine.blobs, theirs, changes)
        state = ctx.evaluate(self.current)
        if isinstance(state, Directory):
            state = state.with_root(root)
        else:
            editor = ContainerEditor(ctx, state)
            editor.root = tree_edits.put(editor.trees, editor.root, editor.locate(place).parts, root)
            state = editor.container()
        return self._replace(base=fresh, current=self.current.pin(state, opaque=True)), conflicts

    def apply(self, ctx: Context) -> list[Change]:
        """All of the changes, or none."""
        changes = self.changes(ctx)
        stale = ["/".join(change.parts) for change in changes if not _is_as_expected(self.folder, change)]
        if stale:
            message = f"nothing was applied: {', '.join(stale[:10])} changed on the host meanwhile"
            raise DshError(message, "The next prompt merges your edits with the agent's; then `.apply` again.")
        write_changes(ctx.session.part(Engine).host_writer(ctx.cancellation), changes, self.folder)
        return changes

    def _files(self, ctx: Context) -> tuple[str, Entry, Entry]:
        place = getattr(ctx.evaluate(self.current), "workdir", ".")
        if place in ("", "/"):
            raise DshError("this Container has no working directory of its own", "Set one with `with-workdir`.")
        return place, _files_at(ctx, self.base, place), _files_at(ctx, self.current, place)


def _files_at(ctx: Context, value: Record, place: str) -> Entry:
    state = ctx.evaluate(value)
    if isinstance(state, Directory):
        return state.root
    editor = ContainerEditor(ctx, state)
    found = editor.locate(place).entry
    return editor.snapshot_at(place).root if found is not None and found.kind == DIRECTORY else EMPTY


def _is_as_expected(folder: str, change: Change) -> bool:
    """Whether the host has what the agent started from, or already what it made."""
    if change.is_directory:
        return True
    path = os.path.join(folder, *change.parts)
    try:
        mode = os.lstat(path).st_mode
        if stat.S_ISREG(mode):
            with open(path, "rb") as file:
                found = FILE, hashlib.file_digest(file, "sha256").hexdigest()
        else:
            found = (SYMLINK, os.readlink(path)) if stat.S_ISLNK(mode) else ("", "")
    except (FileNotFoundError, NotADirectoryError):
        return change.before is None or change.after is None
    except OSError:
        return False
    if stat.S_ISDIR(mode):  # one that the changes remove, or else writing them refuses
        return change.before is None
    return any(entry is not None and (entry.kind, entry.ref) == found for entry in (change.before, change.after))
