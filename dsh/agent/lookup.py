"""The `functions` tool: the declarations, as the model reads them."""

from __future__ import annotations

import json
from typing import Any

from dsh.agent.excerpts import RESULT_LIMIT
from dsh.agent.messages import Tool
from dsh.agent.scope import Scope
from dsh.schema.declare import Function, Parameter, shell_name
from dsh.schema.effects import INTERACT, MODEL
from dsh.schema.errors import DshError, nearest
from dsh.schema.registry import Registry
from dsh.schema.values import ROOT, element_type, type_of, with_article


def lookup_tool(registry: Registry) -> Tool:
    types = [name for name in registry.types() if _callable(registry, name)]
    properties = {
        "type": {"type": "string", "description": f"One of {', '.join(types)}. Leave out for the top level."},
        "function": {"type": "string", "description": "One function to explain, with all its arguments."},
    }
    return Tool("functions", "List a type's functions, or explain one.", {"type": "object", "properties": properties})


def look_up(registry: Registry, scope: Scope, arguments: dict[str, Any]) -> str:
    receiver = _find_type(registry, scope, str(arguments.get("type") or ""))
    if name := arguments.get("function"):
        return _explain(registry, find_function(registry, receiver, str(name)))
    functions = _callable(registry, receiver).values()
    if not functions:
        info = registry.types()[receiver]
        return " ".join([f"{receiver} has no functions.", info.description, *info.values])
    listing = "\n".join(f"{_signature(function)}: {function.summary}" for function in functions)
    # Better every name without its summary than a list with its middle cut out.
    return listing if len(listing) <= RESULT_LIMIT else "\n".join(map(_signature, functions))


def find_function(registry: Registry, receiver: str, name: str) -> Function:
    """`with_exec`, `withExec` and `Container.with-exec` all find `with-exec`."""
    spelling = shell_name(name.rpartition(".")[2])
    if found := registry.function(receiver, spelling):
        return found
    close = nearest(spelling, _callable(registry, receiver))
    owner = with_article(receiver) if receiver else "the top level"
    if owners := [type_name for type_name in registry.types() if spelling in _callable(registry, type_name)]:
        hint = f"It is a function of {' and '.join(owners)}: run it on such an object."
    else:
        hint = f"Did you mean `{close}`?" if close else "The `functions` tool lists them."
    raise DshError(f"{owner} has no function `{name}`", hint)


def _callable(registry: Registry, receiver: str) -> dict[str, Function]:
    return {name: each for name, each in registry.functions(receiver).items() if not each.effects & {INTERACT, MODEL}}


def _find_type(registry: Registry, scope: Scope, text: str) -> str:
    if not text:
        return ROOT
    for name in registry.types():
        if shell_name(name) == shell_name(text):
            return name
    if scope.knows(text):
        name = type_of(scope.resolve(text))
        if (name := element_type(name) or name) in registry.types():
            return name
    close = nearest(text, registry.types())
    raise DshError(f"no type is called `{text}`", f"Did you mean `{close}`?" if close else "Leave `type` out to start.")


def _signature(function: Function) -> str:
    parameters = function.parameters.values()
    words = [f"{parameter.name}: {parameter.type}" for parameter in parameters if parameter.required]
    if len(words) < len(parameters):
        words.append("…")
    return f"{function.name}({', '.join(words)}) -> {function.returns}"


def _explain(registry: Registry, function: Function) -> str:
    arguments = [_explain_parameter(registry, parameter) for parameter in function.parameters.values()]
    return "\n".join([_signature(function), function.description, *arguments])


def _explain_parameter(registry: Registry, parameter: Parameter) -> str:
    info = registry.type(element_type(parameter.type) or parameter.type)
    notes = [parameter.type, "required" if parameter.required else "optional"]
    if info is not None and info.values:
        notes.append(f"one of {' '.join(info.values)}")
    if parameter.role == "Permissions":
        notes.append('octal text such as "0755"')
    elif parameter.default:
        notes.append(f"default {json.dumps(parameter.default)}")
    return f"- {parameter.name} ({', '.join(notes)}): {parameter.description}"
