"""Read a .denv file into the shell's variables."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from dsh.schema.context import Context
from dsh.schema.convert import convert
from dsh.schema.effects import Caller
from dsh.schema.errors import DshError
from dsh.schema.records import Record
from dsh.schema.values import Value, type_of
from dsh.shell.assignment import expand_assignment
from dsh.shell.denv.document import SECRET_REFERENCE, read_document
from dsh.shell.files import read_source, resolve
from dsh.shell.variables import FILE, HOST, OPTION, Slot
from dsh.syntax import nodes

if TYPE_CHECKING:
    from dsh.shell.interpreter import Interpreter


def load(shell: Interpreter, path: str, *, below_environment: bool = False) -> list[str]:
    """Bind all of the file's names, or raise and bind none."""
    state = shell.state
    document = read_document(read_source(state.ctx, path), state.shared.cache_folder)
    full_path = os.path.abspath(resolve(state.ctx, path))
    reader = _reader(shell, full_path)
    slots = {}
    for assignment, description in document.entries:
        name, old = assignment.name, state.variables.slot(assignment.name)
        try:
            if old.readonly:
                raise DshError(f"`{name}` is read-only", "Remove this line, or the `readonly`.")
            slot = Slot(_value(reader, assignment), FILE, description=description, file=os.path.realpath(full_path))
            if below_environment and old.origin == HOST:
                slot = _from_environment(state.ctx, name, slot, old)
        except DshError as error:
            raise error.at(assignment.span) from error.__cause__
        slots[name] = slot
        reader.state.variables.put(name, slot)
    for name, slot in slots.items():
        state.variables.put(name, slot, keep_environment=True)
    return list(slots)


def overriding(ctx: Context, name: str, old: Value, text: str) -> Value:
    """Text that replaces a binding, as a value of the binding's type."""
    if not isinstance(old, Record | int):
        return text
    try:
        return convert(ctx, text, type_of(old))
    except DshError as error:
        error.message = f"cannot override `{name}`: {error.message}"
        raise


def _reader(shell: Interpreter, path: str) -> Interpreter:
    """A subshell that speaks for the file, starts paths from its folder, and runs nothing."""
    reader = shell.fork()
    state = reader.state
    state.ctx = state.ctx.replace(cwd=os.path.dirname(path), caller=Caller("file", path))
    state.functions, state.arguments, state.last_result = {}, [], None
    state.options = {"nounset", "pipefail", "noglob"}
    state.loading = True
    return reader


def _value(reader: Interpreter, assignment: nodes.Assignment) -> Value:
    assigned = expand_assignment(reader.expander, assignment)
    if assigned.elements is not None:
        return [value for _, value in assigned.elements]
    first = next(iter(assignment.value.parts), None) if isinstance(assignment.value, nodes.Word) else None
    if isinstance(first, nodes.Literal) and not first.quoted and SECRET_REFERENCE.match(first.text):
        return convert(reader.state.ctx.replace(origin=assignment.span), assigned.value, "Secret")
    return assigned.value


def _from_environment(ctx: Context, name: str, binding: Slot, variable: Slot) -> Slot:
    old, text = binding.plain_value, str(variable.value)
    if not isinstance(old, Record | int):
        return binding._replace(value=text, origin=HOST, exported=True, file="")
    # A Secret stays one, and its value stays in the environment.
    value = overriding(ctx, name, old, f"env://{name}" if type_of(old) == "Secret" else text)
    return binding._replace(value=value, origin=OPTION, file="")
