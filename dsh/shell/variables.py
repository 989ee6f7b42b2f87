"""Variables, their scopes, and the view of them that functions and the agent get."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from dsh.schema.context import Variable
from dsh.schema.effects import Caller
from dsh.schema.errors import DshError
from dsh.schema.values import Value
from dsh.shell.control import FatalError
from dsh.shell.text import word_text

# Who gave a variable its value.
USER, AGENT, FILE, OPTION, HOST, SHELL = "user", "agent", "file", "option", "host", "shell"

Key = int | str


def is_name(text: str) -> bool:
    return text.isascii() and text.isidentifier()


def require_name(text: str) -> str:
    if not is_name(text):
        raise DshError(f"`{text}` cannot name a variable", "Use letters, digits and `_`, and start with no digit.")
    return text


class Array:
    """A bash array. Copies of a shell share one until either writes to it."""

    def __init__(self, elements: Mapping[Key, Value], *, associative: bool = False) -> None:
        self.elements = dict(elements)
        self.associative = associative
        self.owner: object = None
        self.next_index = 1 + max((key for key in elements if isinstance(key, int)), default=-1)

    @classmethod
    def of(cls, value: Value | Array) -> Array:
        """Any value can be subscripted: a list by position, and anything else as its own element 0."""
        if isinstance(value, Array):
            return value
        return cls(dict(enumerate(value if isinstance(value, list) else [] if value is None else [value])))

    def keys(self) -> list[Key]:
        return list(self.elements) if self.associative else sorted(self.elements)

    def values(self) -> list[Value]:
        return [self.elements[key] for key in self.keys()]

    def put(self, key: Key, value: Value) -> None:
        self.elements[key] = value
        if isinstance(key, int):
            self.next_index = max(self.next_index, key + 1)

    def remove(self, key: Key) -> None:
        self.elements.pop(key, None)
        self.next_index = 1 + max((key for key in self.elements if isinstance(key, int)), default=-1)


class Slot(NamedTuple):
    value: Value | Array = None  # None while declared but not set
    origin: str = USER
    exported: bool = False
    readonly: bool = False
    integer: bool = False
    description: str = ""
    file: str = ""  # the bindings file that holds this very value

    @property
    def plain_value(self) -> Value:
        return self.value.values() if isinstance(self.value, Array) else self.value


_NO_SLOT = Slot()


class Variables:
    """Implements `Bindings`. Scopes are dynamic, as in bash: a function sees its caller's locals."""

    def __init__(self, scopes: list[dict[str, Slot]]) -> None:
        self._scopes = scopes
        self._owner = object()
        self.on_export: Callable[[str, str | None], None] | None = None

    def copy(self) -> Variables:
        self._owner = object()
        return Variables([dict(scope) for scope in self._scopes])

    def slot(self, name: str) -> Slot:
        return self._scope_of(name).get(name, _NO_SLOT)

    def slots(self) -> dict[str, Slot]:
        """Every variable that is set, in the order made."""
        merged = {name: slot for scope in self._scopes for name, slot in scope.items()}
        return {name: slot for name, slot in merged.items() if slot.value is not None}

    def get(self, name: str) -> Value | Array:
        return self.slot(name).value

    def text(self, name: str, default: str = "") -> str:
        value = self.slot(name).plain_value
        return default if value is None else word_text(value)

    def set(self, name: str, value: Value | Array, origin: str = USER) -> None:
        old = self._writable(name)
        self.put(name, Slot(value, origin, old.exported, False, old.integer, old.description))

    def put(self, name: str, slot: Slot, *, keep_environment: bool = False) -> None:
        scope = self._scope_of(name)
        was_exported = scope.get(name, _NO_SLOT).exported
        scope[name] = slot
        if self.on_export and not keep_environment and (slot.exported or was_exported) and scope is self._scopes[0]:
            self.on_export(name, self.text(name) if slot.exported and slot.value is not None else None)

    def array_to_change(self, name: str) -> Array:
        array = Array.of(self._writable(name).value)
        if array.owner is not self._owner:
            array = Array(array.elements, associative=array.associative)
            array.owner = self._owner
        self.set(name, array)
        return array

    def unset(self, name: str) -> None:
        self._writable(name)
        self.put(name, _NO_SLOT)
        scope = self._scope_of(name)
        # A function's own local stays local when it is unset.
        if scope is not self._scopes[-1] or len(self._scopes) == 1:
            del scope[name]

    def declare_local(self, name: str) -> None:
        self._writable(name)
        self._scopes[-1].setdefault(name, _NO_SLOT)

    @contextmanager
    def scope(self) -> Iterator[None]:
        self._scopes.append({})
        try:
            yield
        finally:
            self._scopes.pop()

    def names(self) -> list[str]:
        return [name for name, slot in self.slots().items() if slot.origin not in (HOST, SHELL)]

    def lookup(self, name: str) -> Variable | None:
        slot = self.slot(name)
        if slot.value is None or slot.origin in (HOST, SHELL):
            return None
        return Variable(slot.plain_value, slot.description)

    def bind(self, name: str, value: Value, author: Caller) -> None:
        old = self.slot(require_name(name))
        if old.readonly or name == "_":
            raise DshError(f"`{name}` is read-only", "Choose another name.")
        if author.kind == AGENT and (old.exported or old.origin == SHELL):
            raise DshError(f"`{name}` belongs to the environment, which the agent may not set", "Choose another name.")
        self.set(name, value, AGENT if author.kind == AGENT else USER)

    def _scope_of(self, name: str) -> dict[str, Slot]:
        for scope in reversed(self._scopes):
            if name in scope:
                return scope
        return self._scopes[0]

    def _writable(self, name: str) -> Slot:
        slot = self.slot(name)
        if slot.readonly:
            raise FatalError(f"`{name}` is read-only", "Choose another name.")
        return slot
