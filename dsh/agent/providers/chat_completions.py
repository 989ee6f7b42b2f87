"""OpenAI's Chat Completions format, which Ollama, llama.cpp, vLLM and OpenRouter also serve."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import httpx

from dsh.agent.messages import Message, Reply, Request, ToolResult, UserMessage
from dsh.agent.providers.chat_reply import ReplyBuilder
from dsh.agent.providers.event_stream import event_data
from dsh.engine.http_client import HttpClient, Transient, host_of, printable, read_limited, web_url
from dsh.schema.cancellation import Cancellation
from dsh.schema.errors import DshError

# A local model can be silent for minutes while it loads and reads a long prompt.
_SILENCE_SECONDS = 600
_MAX_REPLY_BYTES = 64 << 20
_OVERFLOW = re.compile(
    "context_length_exceeded|exceed_context_size|exceeds the (available )?context|maximum context length"
)
_ADDRESS_HINT = "Check OPENAI_BASE_URL, which usually ends in /v1, and the model's name in --model or OPENAI_MODEL."


class ChatCompletions:
    name = "chat"
    context_window = 32_768

    def __init__(self, base_url: str, key: str, model: str, effort: str = "", streaming: bool = True) -> None:
        base = web_url(base_url)
        if base is None:
            raise DshError("OPENAI_BASE_URL is not an http or https URL", "Write it like http://localhost:11434/v1.")
        if not re.fullmatch("[ -~]*", key):
            raise DshError("OPENAI_API_KEY holds a character that no key has", "Copy the key again.")
        self.model = model
        self._url = base.copy_with(path=base.path.rstrip("/") + "/chat/completions")
        self._server = f"the model server at {host_of(base)}"
        self._source = f"chat-completions {host_of(base)} {model}"
        self._key = key
        self._effort = effort
        self._streaming = streaming
        self._http = HttpClient(_SILENCE_SECONDS)

    def complete(self, request: Request, on_text: Callable[[str], None], cancellation: Cancellation) -> Reply:
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {self._key}"} if self._key else {})
        builder = ReplyBuilder(on_text)
        with self._http.open(self._url, headers, cancellation, json.dumps(self._body(request)).encode()) as response:
            if not response.is_success:
                raise self._failure(
                    response.status_code, read_limited(response, 65536).decode(errors="replace"), response
                )
            if "text/event-stream" not in response.headers.get("content-type", ""):
                self._take(b"".join(self._bounded(response)).decode(errors="replace"), builder, response, whole=True)
                return builder.build(self._source)
            for data in event_data(self._bounded(response)):
                if data == "[DONE]":
                    return builder.build(self._source)
                self._take(data, builder, response)
        if not builder.finish_reason:
            raise self._cut_off()
        return builder.build(self._source)

    def close(self) -> None:
        self._http.close()

    def _body(self, request: Request) -> dict[str, Any]:
        body = {
            "model": self.model,
            "stream": self._streaming,
            "tools": [{"type": "function", "function": tool._asdict()} for tool in request.tools],
            "messages": [{"role": "system", "content": request.system}, *map(self._on_the_wire, request.messages)],
        }
        return body | ({"reasoning_effort": self._effort} if self._effort else {})

    def _on_the_wire(self, message: Message) -> dict[str, Any]:
        if isinstance(message, UserMessage):
            return {"role": "user", "content": message.text}
        if isinstance(message, ToolResult):
            text = f"Error: {message.text}" if message.failed else message.text
            return {"role": "tool", "tool_call_id": message.call.id, "content": text}
        wire: dict[str, Any] = {"role": "assistant", "content": message.text}
        if message.calls:
            wire["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": _valid(call.arguments)},
                }
                for call in message.calls
            ]
        return {**wire, **message.opaque} if message.source == self._source else wire

    def _bounded(self, response: httpx.Response) -> Iterator[bytes]:
        for piece in response.iter_raw():
            if response.num_bytes_downloaded > _MAX_REPLY_BYTES:
                raise DshError(f"{self._server} sent a reply without end", "Limit its output, or use another model.")
            yield piece

    def _take(self, data: str, builder: ReplyBuilder, response: httpx.Response, whole: bool = False) -> None:
        try:
            chunk = json.loads(data)
        except (ValueError, RecursionError):
            # In a stream, half an event is what a cut connection leaves.
            raise (self._unreadable(data) if whole else self._cut_off()) from None
        try:
            if error := chunk.get("error"):
                code = error.get("code") if isinstance(error, dict) else None
                raise self._failure(code if isinstance(code, int) else 500, data, response)
            if whole and not chunk.get("choices"):
                raise self._unreadable(data)
            builder.add(chunk)
        except (TypeError, AttributeError, KeyError):
            raise self._unreadable(data) from None

    def _cut_off(self) -> DshError:
        return Transient(f"{self._server} stopped in the middle of a reply", "Try again, or look at the server's log.")

    def _unreadable(self, data: str) -> DshError:
        return DshError(
            f"{self._server} did not answer with a chat completion", _ADDRESS_HINT, detail=self._words(data)
        )

    def _failure(self, status: int, body: str, response: httpx.Response) -> DshError:
        detail = self._words(body)
        if _OVERFLOW.search(body):
            hint = "Give the model a larger context, or start a new dsh for a new conversation."
            return DshError(f"the conversation is too long for {self.model}", hint, detail=detail)
        if status == 402 or "insufficient_quota" in body:
            return DshError(f"{self._server} says that the account has no credit", "Check its billing.", detail=detail)
        message = f"{self._server} failed with status {status}"
        worth_retrying = status in (408, 409, 429) or status >= 500
        if {"true": True, "false": False}.get(response.headers.get("x-should-retry", ""), worth_retrying):
            return Transient(message, "Try again later.", detail=detail).after(response.headers)
        if status in (401, 403):
            return DshError(f"{self._server} refused access", "Check OPENAI_API_KEY.", detail=detail)
        if status in (400, 422):
            hint = "Check that the model exists and can call tools" + (", and takes --effort." if self._effort else ".")
            return DshError(message, hint, detail=detail)
        return DshError(message, _ADDRESS_HINT, detail=detail)

    def _words(self, body: str) -> str:
        """The server's own message, less the key, which some servers repeat."""
        try:
            error = json.loads(body)["error"]
            body = error if isinstance(error, str) else str(error["message"])
        except (ValueError, KeyError, TypeError, RecursionError):
            pass
        # A shorter key is a local server's placeholder, and hiding it would garble the message.
        return printable(body.replace(self._key, "***") if len(self._key) >= 8 else body)


def _valid(arguments: str) -> str:
    """Servers parse the calls in the history, so one malformed call would fail every later request."""
    try:
        return arguments if isinstance(json.loads(arguments), dict) else "{}"
    except (ValueError, RecursionError):
        return "{}"
