"""What a module's source declares its types and functions with."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, overload

from dsh.sdk.objects import OWN

if TYPE_CHECKING:
    from typing import dataclass_transform
else:  # a module's image may have Python 3.10

    def dataclass_transform(**options):
        return lambda decorator: decorator


__all__ = ["DefaultBinding", "DefaultPath", "Doc", "Ignore", "Name", "enum_type", "field", "function", "object_type"]
T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., Any])
_UNSET: Any = dataclasses.MISSING


class Doc(NamedTuple):
    """In `Annotated`: what an argument or a field is for."""

    text: str


class Name(NamedTuple):
    """In `Annotated`: an argument's name in the shell, if Python's must differ."""

    text: str


class DefaultBinding(NamedTuple):
    """In `Annotated`: the binding to use if the argument is left out. A default of "$NAME" means the same."""

    name: str


class DefaultPath(NamedTuple):
    """In `Annotated`: the project's file or folder to use if the argument is left out."""

    path: str


class Ignore(NamedTuple):
    """In `Annotated`: what to leave out of a default folder, as in .dockerignore."""

    patterns: Sequence[str]


def field(*, default: Any = _UNSET, init: bool = True, tool: bool = False) -> Any:
    """A field with options. A `default` that is callable is called for each object. `tool` lets a model read it."""
    defaults = {"default_factory" if callable(default) and default is not _UNSET else "default": default}
    return dataclasses.field(init=init, metadata={"tool": tool}, **defaults)


@dataclass_transform(kw_only_default=True, field_specifiers=(field,))
def object_type(cls: type[T]) -> type[T]:
    """Declare a type. Its annotated attributes are its fields, and the arguments of its constructor."""
    OWN[cls.__name__] = dataclasses.dataclass(kw_only=True, init="__init__" not in vars(cls))(cls)
    return cls


def enum_type(cls: type[T]) -> type[T]:
    """Declare an Enum. One that a function or a field names is found without this."""
    if not issubclass(cls, enum.Enum):
        raise TypeError(f"@enum_type is for a subclass of enum.Enum, and {cls.__name__} is not one")
    OWN[cls.__name__] = cls
    return cls


@overload
def function(method: Method, /) -> Method: ...
@overload
def function(*, name: str = "", cache: bool | str = True) -> Callable[[Method], Method]: ...
def function(method: Any = None, /, *, name: str = "", cache: bool | str = True) -> Any:
    """Declare a method as a function. With `cache=False` it runs each time that it is written."""
    if cache not in (True, False, "never"):
        raise TypeError(f"cache cannot be {cache!r}: write True or False")

    def declare(method: Method) -> Method:
        if isinstance(method, staticmethod | classmethod | property):
            raise TypeError("@function is for a plain method, which takes `self`")
        vars(method)["dsh_function"] = {"name": name or method.__name__, "cache": cache is True}
        return method

    return declare if method is None else declare(method)
