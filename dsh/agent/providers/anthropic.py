"""Anthropic's Messages format."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable

import httpx

from dsh.agent.messages import Reply, Request, ToolCall, ToolResult, Usage, UserMessage, without_thoughts
from dsh.agent.providers.adapter import Adapter
from dsh.agent.providers.history import BLANK, arguments_of, turns
from dsh.agent.providers.replies import (
    Ending,
    Json,
    Piece,
    ReplyBuilder,
    count,
    layouts,
    new_call,
    pieces_of,
    without_dangling,
)
from dsh.schema.errors import DshError

_VERSION = "2026-10-21"
_CACHED = {"cache_control": {"type": "ephemeral"}}
_SIGNED_AFTER = "signed_after"
_TAKES_A_BUDGET = re.compile(r"claude-3|claude-[a-z]+-4(-[015])?(-\d{8})?$")
_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16384}
_ENDINGS: dict[str, Ending] = {
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "pause_turn": "truncated",
    "schema_enforcement_failed": "truncated",
    "refusal": "refused",
}


class Anthropic(Adapter):
    name = "anthropic"
    answer = "a stream of Anthropic's events"

    def url(self) -> httpx.URL:
        return self.under_base("/messages", "/v1")

    def headers(self) -> dict[str, str]:
        return super().headers() | {"anthropic-version": _VERSION}

    def body(self, request: Request) -> Json:
        most = 8192 if self.model.startswith("claude-3-5") else 32_000
        max_tokens = min(most, max(self.context_window // 6, 2048))  # it counts against the window
        # The mark at the top moves with the conversation, so no message ever changes.
        body: Json = {"model": self.model, "stream": True, "max_tokens": max_tokens, **_CACHED}
        body |= self._thinking(max_tokens)
        if request.system:
            body["system"] = [{"type": "text", "text": request.system, **_CACHED}]
        if request.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
                for tool in request.tools
            ]
        prefix, messages = _Prefix(body), []
        for turn in turns(request.messages, self.source):
            if isinstance(turn, UserMessage):
                blocks = [{"type": "text", "text": turn.text}]
            elif isinstance(turn, Reply):
                reply = turn if turn.opaque.get(_SIGNED_AFTER) == prefix.digest else without_thoughts(turn)
                blocks = [_block(piece) for piece in without_dangling(pieces_of(reply, self.source))]
            else:
                blocks = [_result_block(result) for result in turn]
            messages.append({"role": "assistant" if isinstance(turn, Reply) else "user", "content": blocks})
            prefix.add(messages[-1])
        return body | {"messages": messages}

    def builder(self, body: Json, on_text: Callable[[str], None]) -> ReplyBuilder:
        return _MessageReply(on_text, _Prefix(body).digest)

    def _thinking(self, max_tokens: int) -> Json:
        effort = self.route.effort
        if effort in ("", "none"):
            return {"thinking": {"type": "disabled"}} if effort else {}
        if not _TAKES_A_BUDGET.match(self.model):
            return {"thinking": {"type": "adaptive"}, "output_config": {"effort": effort}}
        if effort not in _BUDGETS:
            raise DshError(f"{self.model} has no effort called {effort}", f"Use none, {', '.join(_BUDGETS)}.")
        return {"thinking": {"type": "enabled", "budget_tokens": min(_BUDGETS[effort], max_tokens - 1024)}}


class _Prefix:
    """A thinking block is signed together with all before it, and is refused once that changes, as in compaction."""

    def __init__(self, body: Json) -> None:
        self.digest = ""
        for part in (body.get("system"), body.get("tools"), *body.get("messages", ())):
            self.add(part)

    def add(self, part: object) -> None:
        self.digest = hashlib.sha256(json.dumps([self.digest, part]).encode()).hexdigest()[:32]


def _block(piece: Piece) -> Json:
    content, attached = piece
    if isinstance(content, ToolCall):
        return {"type": "tool_use", "id": content.id, "name": content.name, "input": arguments_of(content)}
    return attached if content is None else {"type": "text", "text": content}


def _result_block(result: ToolResult) -> Json:
    text = result.text if result.text.strip() else BLANK
    return {"type": "tool_result", "tool_use_id": result.call.id, "content": text, "is_error": result.failed}


class _MessageReply(ReplyBuilder):
    def __init__(self, on_text: Callable[[str], None], prefix: str) -> None:
        super().__init__(on_text)
        self._prefix = prefix
        self._blocks: dict[int, Json] = {}
        self._counts: Json = {}

    def add(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "message_start":
            self._count(event["message"].get("usage"))
        elif kind == "content_block_start":
            block = self._blocks[event["index"]] = dict(event["content_block"])
            if block["type"] == "text":
                block["text"] = self.show(block.get("text", ""))
        elif kind == "content_block_delta":
            block, delta = self._blocks[event["index"]], event["delta"]
            for field in delta.keys() & {"text", "partial_json", "thinking", "signature"}:
                block[field] = (block.get(field) or "") + delta[field]
            self.show(delta.get("text", ""))
        elif kind == "message_delta":
            self.ending = _ENDINGS.get(event["delta"].get("stop_reason"), self.ending)
            self._count(event.get("usage"))
        elif kind == "message_stop":
            self.finished = True

    def build(self, source: str) -> Reply:
        pieces = []
        for block in self._blocks.values():
            if block["type"] == "text":
                pieces.append(Piece(block["text"]))
            elif block["type"] == "tool_use":
                arguments = block.get("partial_json") or block.get("input")
                pieces.append(Piece(new_call(block.get("id"), block.get("name"), arguments)))
            elif block["type"] == "redacted_thinking" or block.get("signature"):
                pieces.append(Piece(None, block))
        # Redacted blocks are not logged either: they are void without the readable ones before them.
        opaque = layouts(pieces, [piece for piece in pieces if piece.content is not None])
        return self.reply(pieces, source, opaque | {_SIGNED_AFTER: self._prefix})

    def _count(self, usage: Json | None) -> None:
        """The counts are running totals, and `input_tokens` leaves out the cached ones."""
        self._counts |= {name: value for name, value in (usage or {}).items() if value is not None}
        reads, writes = (count(self._counts, f"cache_{name}_input_tokens") for name in ("read", "creation"))
        fresh = count(self._counts, "input_tokens")
        self.usage = Usage(fresh + reads + writes, count(self._counts, "output_tokens"), reads, writes)
