"""Write variables into a .denv file, leaving its other lines as they are."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from dsh.schema.errors import DshError
from dsh.schema.records import Record
from dsh.shell.denv.document import HEADER, Document, read_document
from dsh.shell.denv.recipes import obstacle, recipe
from dsh.shell.files import explaining, parse_source, read_source, resolve
from dsh.shell.state import State
from dsh.shell.text import objects_in
from dsh.shell.variables import FILE, HOST, SHELL, USER, Slot
from dsh.syntax import nodes
from dsh.syntax.source import Source

_NEVER_SAVED = ("_", "agent", "workspace")


class Report(NamedTuple):
    saved: list[str]
    left_out: dict[str, str]


def save(state: State, path: str, names: list[str]) -> Report:
    """Save the named variables, or else all that the user has assigned since they were last saved there."""
    full_path = os.path.abspath(resolve(state.ctx, path))
    real_path = os.path.realpath(full_path)
    slots = state.variables.slots()
    with explaining(f"save to {path}"), _locked(os.path.dirname(real_path)):
        source = read_source(state.ctx, path) if os.path.exists(real_path) else Source(path, "")
        document = read_document(source, None)
        written = {entry.assignment.name for entry in document.entries}
        unchanged = {name for name in written if name in slots and slots[name].file == real_path}
        chosen = _named(slots, names) if names else [name for name in slots if _saved_by_default(name, slots[name])]
        reasons = {name: reason for name in chosen if (reason := obstacle(state.ctx, slots[name]))}
        changed = [name for name in chosen if name not in reasons and name not in unchanged]
        changed += _dependents(document, slots, changed, unchanged)
        if changed:
            text = _rewritten(document, slots, changed, unchanged, os.path.dirname(full_path))
            # A file that would not load must never replace one that does.
            parse_source(Source(path, text), None)
            _replace_file(real_path, text.replace("\n", "\r\n") if "\r\n" in source.text else text)
    for name in changed:
        state.variables.put(name, slots[name]._replace(file=real_path))
    return Report(changed, reasons)


def _saved_by_default(name: str, slot: Slot) -> bool:
    """What is exported is part of the environment, where credentials live; a `.local` override stays local."""
    own = slot.origin == USER or (slot.origin == FILE and not slot.file.endswith(".local"))
    return own and not slot.exported and name not in (*_NEVER_SAVED, "IFS")


def _named(slots: dict[str, Slot], names: list[str]) -> list[str]:
    for name in names:
        if name in _NEVER_SAVED:
            raise DshError(f"`${name}` is never saved", f"Give it a name first: kept=${name}")
        if name not in slots:
            raise DshError(f"no variable is named `{name}`", "Give names without `$`; `.printenv` lists them.")
        if slots[name].origin in (HOST, SHELL):
            hint = f"Save a reference to it: my_{name}=$(secret env://{name})"
            raise DshError(f"`{name}` belongs to the host's environment, which is never saved", hint)
    return list(dict.fromkeys(names))


def _dependents(document: Document, slots: dict[str, Slot], changed: list[str], unchanged: set[str]) -> list[str]:
    """The lines that build on an object which is about to change. Left alone, they would load as other values."""
    moving = {name for name in changed if objects_in(slots[name].plain_value)}
    return [
        assignment.name
        for assignment, _ in document.entries
        if assignment.name in unchanged
        and any(isinstance(node, nodes.Parameter) and node.name in moving for node in nodes.walk(assignment))
    ]


def _rewritten(document: Document, slots: dict[str, Slot], changed: list[str], unchanged: set[str], base: str) -> str:
    # The objects that lines above hold, which a recipe can name instead of repeating.
    above: dict[str, str] = {}

    def line(name: str) -> str:
        return f"{name}={recipe(slots[name].plain_value, lambda record: above.get(record.digest), base)}"

    def note(name: str) -> None:
        if (name in changed or name in unchanged) and isinstance(value := slots[name].value, Record):
            above.setdefault(value.digest, name)

    last_assignments = {assignment.name: assignment for assignment, _ in document.entries}
    pieces, position = [], 0
    for name, assignment in sorted(last_assignments.items(), key=lambda item: item[1].span.start):
        if name in changed:
            pieces += [document.text[position : assignment.span.start], line(name)]
            position = assignment.span.end
        note(name)
    pieces.append(document.text[position:] if document.text.strip() else f"{HEADER}\n\n")
    if not pieces[-1].endswith("\n"):
        pieces.append("\n")
    for name in changed:
        if name not in last_assignments:
            description = " ".join(slots[name].description.split())
            pieces.append(f"# {description}\n{line(name)}\n" if description else f"{line(name)}\n")
            note(name)
    return "".join(pieces)


@contextmanager
def _locked(folder: str) -> Iterator[None]:
    """The lock is on the folder, because the file is replaced."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _replace_file(path: str, text: str) -> None:
    temporary = f"{path}.{os.urandom(6).hex()}.tmp"
    try:
        with open(temporary, "x", encoding="utf-8", errors="surrogateescape", newline="") as file:
            with suppress(FileNotFoundError):
                os.fchmod(file.fileno(), os.stat(path).st_mode)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)
