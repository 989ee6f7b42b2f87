"""A conversation in a form that belongs to no provider."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from dsh.schema.cancellation import Cancellation


class Tool(NamedTuple):
    name: str
    description: str
    parameters: Mapping[str, Any]  # a JSON schema


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: str  # JSON as the model wrote it, which may be malformed


class UserMessage(NamedTuple):
    text: str


class Reply(NamedTuple):
    text: str
    calls: tuple[ToolCall, ...] = ()
    ending: Literal["complete", "truncated", "refused"] = "complete"
    source: str = ""  # the provider and model that wrote it
    opaque: Mapping[str, Any] = {}  # what only that source can read and wants back, such as signed reasoning


class ToolResult(NamedTuple):
    call: ToolCall
    text: str
    failed: bool = False


Message = UserMessage | Reply | ToolResult


class Request(NamedTuple):
    """Within a conversation `system` and `tools` never change and `messages` only grows, so prompt caches hit."""

    system: str
    tools: Sequence[Tool]
    messages: Sequence[Message]


class Provider(Protocol):
    @property
    def model(self) -> str: ...

    def complete(self, request: Request, on_text: Callable[[str], None], cancellation: Cancellation) -> Reply:
        """One attempt at the next reply. Raises `Transient` if another is worth making."""

    def close(self) -> None: ...
