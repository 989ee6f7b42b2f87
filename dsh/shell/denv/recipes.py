"""A value as the right side of an assignment, and the reasons why some values have none."""

from __future__ import annotations

from collections.abc import Callable

from dsh.schema import effects
from dsh.schema.context import Context
from dsh.schema.recipes import pipeline_text
from dsh.schema.records import Record, effects_of, flatten, walk
from dsh.schema.values import String, Value, scalar_text
from dsh.shell.denv.document import SECRET_REFERENCE
from dsh.shell.text import objects_in
from dsh.shell.variables import Array, Slot
from dsh.syntax.quoting import quote

_NOT_REPEATABLE = (effects.HOST_WRITE, effects.PUBLISH, effects.START, effects.INTERACT, effects.MODEL)


def recipe(value: Value, name_of: Callable[[Record], str | None], base: str) -> str:
    """`name_of` names the objects that the file binds already. Host paths are written relative to `base`."""
    if isinstance(value, list):
        return f"({' '.join(recipe(element, name_of, base) for element in flatten(value))})"
    if isinstance(value, Record):
        return f"${name}" if (name := name_of(value)) else f"$({pipeline_text(value, name_of, base)})"
    if isinstance(value, int):
        return f"$({'bool' if isinstance(value, bool) else 'int'} {scalar_text(value)})"
    word = quote(value or "")
    if isinstance(value, String):
        return f"$(string -- {word})" if value.startswith("-") else f"$(string {word})"
    return f"'{word}'" if SECRET_REFERENCE.match(word) else word


def obstacle(ctx: Context, slot: Slot) -> str | None:
    """Why a variable cannot be saved, and what to do about it."""
    value = slot.plain_value
    if isinstance(slot.value, Array) and slot.value.associative:
        return "an associative array has no recipe. Save its elements under names of their own."
    if _holds_a_secret_value(ctx, value):
        return "it holds a secret's value. Bind a reference instead, as in $(secret env://NAME)."
    if not all(record.has_recipe for record in objects_in(value)):
        return "writing its calls again would not give the same value. Export what you need from it."
    for effect in _NOT_REPEATABLE:
        if effect in effects_of(value):
            return f"its recipe {effects.WORDING[effect]}, which loading never does. Save the value before that step."
    return None


def _holds_a_secret_value(ctx: Context, value: Value) -> bool:
    if effects.REVEAL in effects_of(value):
        return True
    written = [value]
    for record in walk(value):
        if any(record.function.parameters[name].role == "Sensitive" for name in record.arguments):
            return True
        written += record.arguments.values()
    return any(isinstance(leaf, str) and ctx.session.masker.mask(leaf) != leaf for leaf in flatten(written))
