"""The `run` tool: a chain of functions on an object, with arguments in JSON."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

from dsh.agent.excerpts import RESULT_LIMIT, excerpt
from dsh.agent.lookup import find_function
from dsh.agent.messages import Tool
from dsh.agent.scope import Scope, bare
from dsh.schema.context import Context
from dsh.schema.declare import Function, shell_name
from dsh.schema.errors import DshError
from dsh.schema.records import Record, flatten
from dsh.schema.values import ANY, ROOT, Revealed, Value, element_type, scalar_text, type_of
from dsh.syntax.quoting import quote

_STEP = {
    "type": "object",
    "properties": {
        "function": {"type": "string"},
        "args": {
            "type": "object",
            "description": 'Arguments by name. Give an object as its name, and text in a variable as {"ref": NAME}.',
            "additionalProperties": True,
        },
    },
    "required": ["function"],
}
# Not `call`: llama.cpp never lets a model choose a tool of that name.
RUN_TOOL = Tool(
    "run",
    "Call functions in a chain, each on the result of the one before, and get the last result.",
    {
        "type": "object",
        "properties": {
            "on": {"type": "string", "description": "A variable or handle. Leave out for a top-level function."},
            "chain": {"type": "array", "items": _STEP},
            "save_as": {"type": "string", "description": "A variable in which to give the user the result."},
        },
        "required": ["chain"],
    },
)

_TITLE_LENGTH = 200
_MOST_HANDLES = 50  # listed for one result
# What a model would ask for next, so it is told at once.
_REPORTS = {"with-exec": ("exit-code", "combined-output")}


class Step(NamedTuple):
    function: Function
    arguments: dict[str, Value]


class Outcome(NamedTuple):
    value: Value
    text: str


def run_chain(ctx: Context, scope: Scope, arguments: dict[str, Any]) -> Outcome:
    """Run the chain now, so that a failure reaches the model. One that fails changes no variable."""
    on, save_as = bare(str(arguments.get("on") or "")), bare(str(arguments.get("save_as") or ""))
    value = scope.resolve(on) if on else None
    steps = _read_steps(ctx, scope, type_of(value) if on else ROOT, arguments.get("chain"))
    if not steps and not on:
        raise DshError("the chain is empty", "Give `chain` at least one function, or `on` a variable to read.")
    if save_as:
        scope.require_bindable(save_as)

    # A result that is saved under another name is a branch, and leaves the variable where it was.
    moving = not save_as and scope.can_bind(on)
    moved = None
    title = ctx.session.masker.mask(" | ".join([*([f"${on}"] if on else []), *map(_step_text, steps)]))
    with ctx.events.activity(title[:_TITLE_LENGTH], "tool", ctx.activity) as activity:
        ctx = ctx.replace(activity=activity)
        for function, given in steps:
            value = ctx.call(value, function, given)
            if isinstance(value, Record):
                value = ctx.pin(value)
            moving = (
                moving and function.name.startswith(("with-", "without-")) and function.returns == function.receiver
            )
            moved = value if moving else moved
        lines = [_describe(ctx, scope, value), *(_report(ctx, steps[-1].function, value) if steps else [])]

    if moved is not None:
        scope.bind(on, moved)
        lines.append(f"[${on} now has these changes]")
    if save_as:
        scope.bind(save_as, value)
        lines.append(f"[saved as ${save_as}]")
    return Outcome(value, "\n".join(lines))


def _read_steps(ctx: Context, scope: Scope, receiver: str, chain: Any) -> list[Step]:
    chain = _unwrapped(chain) or []
    steps = []
    for step in chain if isinstance(chain, list) else [chain]:
        step = {"function": step} if isinstance(step, str) else step
        if not isinstance(step, dict) or not isinstance(step.get("function"), str):
            raise _malformed_step()
        given = _unwrapped(step.get("args", step.get("arguments"))) or {}
        if not isinstance(given, dict) or set(step) - {"function", "args", "arguments"}:
            raise _malformed_step()
        function = find_function(ctx.registry, element_type(receiver) or receiver, step["function"])
        arguments = {}
        for written, argument in given.items():
            name = shell_name(written.lstrip("-"))
            wanted = function.parameters[name].type if name in function.parameters else ANY
            takes_object = ctx.registry.is_object(element_type(wanted) or wanted)
            arguments[name] = _read_argument(scope, argument, takes_object)
        steps.append(Step(function, arguments))
        receiver = function.returns
    return steps


def _malformed_step() -> DshError:
    return DshError("a step of the chain is malformed", 'Write each as {"function": NAME, "args": {NAME: VALUE}}.')


def _unwrapped(value: Any) -> Any:
    """Models often send nested JSON as a string."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _read_argument(scope: Scope, given: Any, takes_object: bool) -> Value:
    if isinstance(given, list):
        if any(isinstance(element, list) for element in given):
            raise DshError("an argument is a list of lists", "Give one flat list.")
        return [_read_argument(scope, element, takes_object) for element in given]
    if isinstance(given, dict):
        if set(given) != {"ref"}:
            raise DshError("an argument is a JSON object", 'Give text, a number, a Boolean, a list or {"ref": NAME}.')
        return scope.resolve(str(given["ref"]))
    if isinstance(given, float):
        return int(given) if given.is_integer() else str(given)
    if not isinstance(given, str):
        return given  # type: ignore[no-any-return]
    # Other text is converted as the shell would convert it, under the agent's policy.
    if takes_object and (scope.knows(given) or re.fullmatch(r"\$\w+|\w+#\d+", given)):
        return scope.resolve(given)
    return given


def _step_text(step: Step) -> str:
    words = [step.function.name]
    for name, value in step.arguments.items():
        parameter = step.function.parameters.get(name)
        hidden = parameter is not None and parameter.role == "Sensitive"
        leaves = ["***" if hidden else quote(_leaf_text(leaf)) for leaf in flatten(value)]
        words += leaves if parameter and parameter.positional else [f"--{name}={','.join(leaves)}"]
    return " ".join(words)


def _leaf_text(leaf: Value) -> str:
    if isinstance(leaf, Revealed):
        return "***"
    return scalar_text(leaf) if isinstance(leaf, str | int) else str(leaf)


def _describe(ctx: Context, scope: Scope, value: Value) -> str:
    leaves = list(flatten(value))
    if value is None:
        return "[done]"
    if isinstance(value, Record):
        return scope.handle_for(value)
    if any(isinstance(leaf, Record) for leaf in leaves):
        shown = ", ".join(map(scope.handle_for, leaves[:_MOST_HANDLES]))
        more = ", …" if len(leaves) > _MOST_HANDLES else ""
        return f"{scope.handle_for(value)}, of {len(leaves)}: {shown}{more}"
    text = ctx.session.masker.mask("\n".join(map(_leaf_text, leaves)))
    if len(text) > RESULT_LIMIT or "\0" in text or any(isinstance(leaf, Revealed) for leaf in leaves):
        return f"{excerpt(text)}\n[all of it is {scope.handle_for(value)}]"
    return excerpt(text) or "[empty]"


def _report(ctx: Context, last: Function, value: Value) -> list[str]:
    if not isinstance(value, Record):
        return []
    names = [name for name in _REPORTS.get(last.name, ()) if ctx.registry.function(value.type, name)]
    return [f"{name}: {excerpt(str(ctx.call(value, name)))}" for name in names]
