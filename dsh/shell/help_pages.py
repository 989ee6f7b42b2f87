"""The text of `.help`, made from the declarations."""

from __future__ import annotations

from collections.abc import Mapping

from dsh.schema.declare import Function, Parameter, shell_name
from dsh.schema.errors import DshError, nearest
from dsh.schema.registry import Registry
from dsh.schema.values import BOOLEAN, ROOT
from dsh.shell.builtins import all_builtins, builtin_names, find_builtin
from dsh.shell.state import State
from dsh.shell.text import word_text


def table(rows: Mapping[str, str]) -> list[str]:
    width = max(map(len, rows), default=0)
    return [f"  {name:{width}}  {text}".rstrip() for name, text in rows.items()]


def function_table(registry: Registry, receiver: str) -> list[str]:
    return table({name: function.summary for name, function in registry.functions(receiver).items()})


def overview(registry: Registry) -> list[str]:
    builtins = sorted(all_builtins().items())
    return [
        "The syntax is bash's, but a pipe carries one typed value:",
        "  container | from alpine | with-exec echo hi | stdout",
        "A line that starts with `> ` goes to the agent.",
        *_section("Functions", function_table(registry, ROOT)),
        *_section("Builtins", table({name: each.summary for name, each in builtins if name[0] == "."})),
        *_section("From bash", ["  " + " ".join(name[1:] for name, _ in builtins if name[0] == "_")]),
        "",
        "`.help NAME` describes a function, type or builtin. `VALUE | .help` lists what can follow a value.",
    ]


def about(state: State, name: str, function_name: str | None = None) -> list[str]:
    registry = state.ctx.registry
    if function_name is not None:
        by_spelling = {shell_name(each): each for each in registry.types()}
        return about_type(registry, by_spelling.get(shell_name(name), name), function_name)
    if name in state.functions:
        source, start, end = state.functions[name].span
        return [f"A shell function, defined at {state.functions[name].span}:", "", source.text[start:end]]
    if registry.type(name):
        return about_type(registry, name)
    functions = [found for owner in registry.types() if (found := registry.function(owner, name))]
    if top_level := registry.function(ROOT, name):
        return _about_function(top_level)
    pages = [_about_function(function) for function in functions]
    if builtin := find_builtin(name) or find_builtin(f".{name}"):
        pages.append([f"Usage: {builtin.usage}", "", builtin.description])
    if not pages:
        known = [each for owner in (ROOT, *registry.types()) for each in registry.functions(owner)]
        close = nearest(name, [*known, *registry.types(), *builtin_names()])
        hint = f"Did you mean `{close}`?" if close else "`.help` alone lists what there is."
        raise DshError(f"no function, type or builtin is named `{name}`", hint)
    return [line for page in pages for line in ("", *page)][1:]


def about_type(registry: Registry, name: str, function_name: str | None = None) -> list[str]:
    if (info := registry.type(name)) is None:
        raise DshError(f"no type is named `{name}`", "`.types` lists them.")
    if function_name is not None:
        return _about_function(registry.require(name, function_name))
    return [
        f"{name}: {info.description}",
        *_section("Values", [f"  {value}" for value in info.values]),
        *_section("Functions", function_table(registry, name)),
    ]


def _about_function(function: Function) -> list[str]:
    receiver = f"{function.receiver} | " if function.receiver else ""
    parameters = function.parameters.values()
    return [
        f"Usage: {receiver}{function.usage} -> {function.returns}",
        "",
        function.description,
        *_section("Arguments", table(dict(_parameter_row(each) for each in parameters if each.positional))),
        *_section("Flags", table(dict(_parameter_row(each) for each in parameters if not each.positional))),
        *_section("Example", [f"  {line}" for line in function.example.splitlines()]),
    ]


def _parameter_row(parameter: Parameter) -> tuple[str, str]:
    name = parameter.name.upper() if parameter.positional else f"--{parameter.name}"
    if parameter.positional or parameter.type != BOOLEAN:
        name += f" {parameter.type}"
    if not parameter.default:
        return name, parameter.description
    default = f"0{parameter.default:o}" if parameter.role == "Permissions" else word_text(parameter.default)
    return name, f"{parameter.description} (default: {default})".lstrip()


def _section(title: str, lines: list[str]) -> list[str]:
    return ["", f"{title}:", *lines] if lines else []
