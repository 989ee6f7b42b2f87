"""Putting a Chat Completions reply together from its chunks, whichever way a server cuts them."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from typing import Any

from dsh.agent.messages import Reply, ToolCall


class _PartialCall:
    def __init__(self, index: object, call_id: str) -> None:
        self.index = index
        self.id = call_id
        self.name = ""
        self.arguments = ""


class ReplyBuilder:
    """A chunk of the wrong shape raises TypeError or AttributeError."""

    def __init__(self, on_text: Callable[[str], None]) -> None:
        self.finish_reason = ""
        self._on_text = on_text
        self._text = ""
        self._refused = False
        self._calls: list[_PartialCall] = []
        self._reasoning_details: list[Any] = []

    def add(self, chunk: dict[str, Any]) -> None:
        """Take a streamed chunk, or a whole response."""
        for choice in (chunk.get("choices") or [])[:1]:
            delta = choice.get("delta") or choice.get("message") or {}
            if text := delta.get("content") or delta.get("refusal"):
                self._text += text
                self._on_text(text)
            self._refused |= bool(delta.get("refusal"))
            self._reasoning_details += delta.get("reasoning_details") or []
            for piece in delta.get("tool_calls") or []:
                self._add_to_call(piece, whole="message" in choice and "delta" not in choice)
            self.finish_reason = choice.get("finish_reason") or self.finish_reason

    def build(self, source: str) -> Reply:
        calls = tuple(
            ToolCall(call.id or f"call_{os.urandom(6).hex()}", call.name, call.arguments.strip() or "{}")
            for call in self._calls
        )
        opaque = {"reasoning_details": self._reasoning_details} if self._reasoning_details else {}
        if self._refused or self.finish_reason == "content_filter":
            return Reply(self._text, calls, "refused", source, opaque)
        return Reply(self._text, calls, "truncated" if self.finish_reason == "length" else "complete", source, opaque)

    def _add_to_call(self, piece: dict[str, Any], whole: bool) -> None:
        index, call_id, function = piece.get("index"), str(piece.get("id") or ""), piece.get("function") or {}
        call = None if whole else self._continued_call(index, call_id)
        if call is None:
            self._calls.append(call := _PartialCall(index, call_id))
        call.id = call.id or call_id
        call.name = call.name or str(function.get("name") or "")
        arguments = function.get("arguments") or ""
        call.arguments += arguments if isinstance(arguments, str) else json.dumps(arguments)

    def _continued_call(self, index: object, call_id: str) -> _PartialCall | None:
        """Ollama has left `index` out, and has given every call index 0, so a new id also starts a new call."""
        for call in reversed(self._calls):
            if index in (None, call.index) and (not call_id or call.id in ("", call_id)):
                return call
        return None
