"""A record as the pipeline that a user would type."""

from __future__ import annotations

import os
from collections.abc import Callable

from dsh.schema.declare import Parameter
from dsh.schema.records import Record, walk
from dsh.schema.values import Revealed, Value, scalar_text
from dsh.syntax.quoting import quote

HIDDEN = "***"


def stage_text(record: Record, word_for: Callable[[Record], str] = str, base: str | None = None) -> str:
    """One call, without its receiver. `word_for` writes an object argument; host paths are relative to `base`."""
    function = record.function
    flags: list[str] = []
    positionals: list[str] = []
    needs_end_of_flags = False
    in_order = True
    for parameter in function.parameters.values():
        if parameter.name not in record.arguments:
            in_order = in_order and not parameter.positional
            continue
        value = record.arguments[parameter.name]
        if parameter is function.word_list and isinstance(value, list) and _reads_back_as_words(value):
            positionals += [_word(element, parameter, word_for, base) for element in value]
            needs_end_of_flags = value[0].startswith("-") or any(element.startswith("--") for element in value)
        elif parameter.positional and in_order and value != []:
            positionals.append(_word(value, parameter, word_for, base))
            needs_end_of_flags |= positionals[-1].lstrip("$'\"").startswith("-")
        elif value is True:
            flags.append(f"--{parameter.name}")
        else:
            in_order = in_order and not parameter.positional
            flags.append(f"--{parameter.name}={_word(value, parameter, word_for, base)}")
    if needs_end_of_flags:
        return " ".join([function.name, *flags, "--", *positionals])
    return " ".join(
        [function.name, *flags, *positionals] if function.word_list else [function.name, *positionals, *flags]
    )


def pipeline_text(
    record: Record, name_of: Callable[[Record], str | None] = lambda record: None, base: str | None = None
) -> str:
    """The whole recipe. An input that `name_of` names is written as `$name`."""
    stages: dict[str, str] = {}
    nested: dict[str, str] = {}

    def name(source: Record) -> str | None:
        return None if source is record else name_of(source)

    def pipeline(last: Record) -> str:
        parts = []
        link: Record | None = last
        while link is not None and not name(link):
            parts.append(stages[link.digest])
            link = link.receiver
        if link is not None:
            parts.append(f"${name(link)}")
        return " | ".join(reversed(parts))

    def word_for(argument: Record) -> str:
        if argument.digest not in nested:
            nested[argument.digest] = f"${known}" if (known := name(argument)) else f"$({pipeline(argument)})"
        return nested[argument.digest]

    for source in walk(record, stop=lambda source: bool(name(source))):
        stages[source.digest] = stage_text(source, word_for, base)
    return pipeline(record)


def _reads_back_as_words(elements: list[str]) -> bool:
    return len(elements) > 1 or (len(elements) == 1 and elements[0] != "" and not {",", '"'} & set(elements[0]))


def _word(value: Value, parameter: Parameter, word_for: Callable[[Record], str], base: str | None) -> str:
    if isinstance(value, Record):
        return word_for(value)
    if isinstance(value, list):
        return ",".join(_word(_escape_element(element), parameter, word_for, base) for element in value)
    if isinstance(value, Revealed) or parameter.role == "Sensitive":
        return HIDDEN
    if parameter.role == "Permissions":
        return f"0{value:o}"
    if parameter.role == "HostPath" and base is not None:
        return quote(portable_path(str(value), base))
    if parameter.role == "SecretReference" and base is not None and str(value).startswith("file://"):
        return quote("file://" + portable_path(str(value).removeprefix("file://"), base))
    return quote(scalar_text("" if value is None else value))


def _escape_element(element: Value) -> Value:
    """Lists are read as CSV."""
    if isinstance(element, str) and not isinstance(element, Revealed) and (not element or set(element) & set(',"\r\n')):
        return '"' + element.replace('"', '""') + '"'
    return element


def portable_path(path: str, base: str) -> str:
    """Relative to `base`, unless the two share only the root: `/etc/hosts` is the same place in every clone."""
    if os.path.commonpath([path, base]) == "/" and base != "/":
        return path
    relative = os.path.relpath(path, base)
    return f"./{relative}" if relative.startswith(("~", "-")) else relative
