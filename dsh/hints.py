"""`typing`, as type checkers see it. At run time these are stand-ins: the real ones cost a quarter of a cached run."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import *  # noqa: F403
else:
    from collections import _tuplegetter

    Any = BinaryIO = NoReturn = NotRequired = Protocol = Self = TextIO = TypeAlias = object

    class TypedDict:
        def __new__(cls, /, *pairs, **members):
            return dict(*pairs, **members)

    def TypeVar(name, **bounds):
        return object

    def dataclass_transform(**options):
        return lambda decorated: decorated

    def cast(kind, value):
        return value

    def __getattr__(name):
        if name.startswith("__"):
            raise AttributeError(name)
        import typing

        return getattr(typing, name)

    class _Fields(tuple):
        __slots__ = ()

        def __new__(cls, *values, **named):
            """The first object of each type pays for the constructor that takes its own arguments."""
            arguments = "".join(f"{name}, " for name in cls._fields)
            new = eval(f"lambda _cls, {arguments}: _new(_cls, ({arguments}))", {"_new": tuple.__new__})
            new.__defaults__, new.__qualname__ = tuple(cls._field_defaults.values()), cls.__name__
            cls.__new__ = new  # only when it is whole: another thread may call it at once
            return cls.__new__(cls, *values, **named)

        @classmethod
        def _make(cls, values):
            return cls(*values)

        def _replace(self, /, **changes):
            changed = tuple.__new__(type(self), map(changes.pop, self._fields, self))
            if changes:
                raise ValueError(f"{type(self).__name__} has no field {next(iter(changes))}")
            return changed

        def _asdict(self):
            return dict(zip(self._fields, self, strict=True))

        def __repr__(self):
            return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self._asdict().items())})"

        def __getnewargs__(self):
            return tuple(self)

    class _Declaring(type):
        def __new__(cls, name, bases, members):
            if not bases:
                return super().__new__(cls, name, bases, members)
            # Every module that uses this has `from __future__ import annotations`, so they are there as text.
            fields = tuple(members["__annotations__"]) if "__annotations__" in members else ()
            defaults = {field: members[field] for field in fields if field in members}
            readers = {field: _tuplegetter(index, None) for index, field in enumerate(fields)}
            shape = {"__slots__": (), "__match_args__": fields, "_fields": fields, "_field_defaults": defaults}
            return type(name, (_Fields,), members | readers | shape)

    class NamedTuple(metaclass=_Declaring):
        pass
