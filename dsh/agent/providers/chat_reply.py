"""Putting a Chat Completions reply together from its chunks, whichever way a server cuts them."""

from __future__ import annotations

import json
from collections.abc import Callable

from dsh.agent.messages import THOUGHTS, Reply, Usage
from dsh.agent.providers.replies import Ending, Json, Piece, ReplyBuilder, count, new_call

REASONING = "reasoning_details"  # OpenRouter's, which wants them back
_ENDINGS: dict[str, Ending] = {"length": "truncated", "content_filter": "refused"}


class _PartialCall:
    def __init__(self, index: object, call_id: str) -> None:
        self.index = index
        self.id = call_id
        self.name = ""
        self.arguments = ""


class ChatReply(ReplyBuilder):
    def __init__(self, on_text: Callable[[str], None]) -> None:
        super().__init__(on_text)
        self._text = ""
        self._calls: list[_PartialCall] = []
        self._reasoning: list[Json] = []

    def add(self, event: Json) -> None:
        if usage := event.get("usage"):
            cached = (count(usage, "prompt_tokens_details", name) for name in ("cached_tokens", "cache_write_tokens"))
            self.usage = Usage(count(usage, "prompt_tokens"), count(usage, "completion_tokens"), *cached)
        for choice in (event.get("choices") or [])[:1]:
            delta = choice.get("delta") or choice.get("message") or {}
            self._text += self.show(delta.get("content") or delta.get("refusal") or "")
            self._reasoning += map(dict, delta.get(REASONING) or [])
            for piece in delta.get("tool_calls") or []:
                self._add_to_call(piece, whole="message" in choice and "delta" not in choice)
            self.finished |= bool(reason := choice.get("finish_reason"))
            self.ending = "refused" if delta.get("refusal") else _ENDINGS.get(reason, self.ending)

    def add_whole(self, response: Json) -> None:
        self.add(response | {"choices": [response["choices"][0]]})
        self.done()

    def done(self) -> None:
        self.finished = True

    def build(self, source: str) -> Reply:
        calls = [Piece(new_call(call.id, call.name, call.arguments)) for call in self._calls]
        encrypted = [detail for detail in self._reasoning if detail.get("type") == "reasoning.encrypted"]
        opaque = {THOUGHTS: self._reasoning, REASONING: encrypted} if self._reasoning else {}
        return self.reply([Piece(self._text), *calls], source, opaque)

    def _add_to_call(self, piece: Json, whole: bool) -> None:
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
