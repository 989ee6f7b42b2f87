"""The agent's tools. Every call gets a result that the model can read, whatever went wrong."""

from __future__ import annotations

import json
from typing import Any

from dsh.agent.chains import RUN_TOOL, Outcome, run_chain
from dsh.agent.excerpts import excerpt
from dsh.agent.lookup import look_up, lookup_tool
from dsh.agent.messages import Tool, ToolCall, ToolResult
from dsh.agent.scope import Scope
from dsh.schema.context import Context
from dsh.schema.effects import AGENT
from dsh.schema.errors import Cancelled, DshError, Refused
from dsh.schema.registry import Registry


def declare_tools(registry: Registry) -> tuple[Tool, ...]:
    return (RUN_TOOL, lookup_tool(registry))


class Toolbox:
    """Runs one turn's calls. `last` is the outcome of the latest chain that succeeded."""

    def __init__(self, ctx: Context, scope: Scope, tools: tuple[Tool, ...]) -> None:
        self.tools = tools
        self.last: Outcome | None = None
        # With the scope as its bindings, a function that reads variables sees no more than the agent does.
        self._ctx = ctx.replace(caller=AGENT, bindings=scope)
        self._scope = scope

    def run(self, call: ToolCall) -> ToolResult:
        try:
            return ToolResult(call, self._dispatch(call))
        except Cancelled:
            raise
        except DshError as error:
            if isinstance(error, Refused):
                self._ctx.events.notice(f"{error.message}. {error.hint}")
            text = "\n".join(filter(None, [error.message, error.detail, error.hint]))
            return ToolResult(call, excerpt(self._ctx.session.masker.mask(text)), failed=True)

    def _dispatch(self, call: ToolCall) -> str:
        tools = {tool.name: tool for tool in self.tools}
        if call.name not in tools:
            raise DshError(f"there is no tool `{call.name}`", f"The tools are {' and '.join(tools)}.")
        arguments = _read_arguments(call, tools[call.name])
        if call.name != RUN_TOOL.name:
            return excerpt(look_up(self._ctx.registry, self._scope, arguments))
        # A step that fails may cancel its context, and that must not end the turn.
        with self._ctx.cancellation.child() as cancellation:
            self.last = run_chain(self._ctx.replace(cancellation=cancellation), self._scope, arguments)
        return self.last.text


def _read_arguments(call: ToolCall, tool: Tool) -> dict[str, Any]:
    hint = f"Send one JSON object, with keys out of: {', '.join(tool.parameters['properties'])}."
    try:
        arguments = json.loads(call.arguments, strict=False)
        json.dumps(arguments, ensure_ascii=False).encode()  # half a surrogate pair fails here, not in a function
    except (ValueError, RecursionError) as error:
        raise DshError(f"the arguments are not valid JSON: {error}", hint) from None
    if not isinstance(arguments, dict):
        raise DshError("the arguments are not a JSON object", hint)
    if unknown := [name for name in arguments if name not in tool.parameters["properties"]]:
        raise DshError(f"`{tool.name}` takes no `{unknown[0]}`", hint)
    return arguments
