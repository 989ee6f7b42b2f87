"""Each provider's rules for a request, and its way to stream a reply. Both are checked with the maker's SDK types."""

import base64
import hashlib
import json
import re
from collections import deque
from collections.abc import Iterator
from functools import cache

import pydantic

from tests.support.loopback import Response, json_response

KEY = "the-right-key"
THOUGHT = "a private thought"
NAME = re.compile("[A-Za-z_][A-Za-z0-9_-]{0,63}")


@cache
def _validator(kind):
    return pydantic.TypeAdapter(kind)


def validate(kind, value):
    """The SDKs' request types drop unknown keys and check lists lazily, so the result is read whole and compared."""

    def read(item):
        if isinstance(item, dict):
            return {key: read(each) for key, each in item.items()}
        return [read(each) for each in item] if isinstance(item, list | Iterator) else item

    assert read(_validator(kind).validate_python(value)) == value, "a field that the SDK does not know"


def sse(*events, named=False):
    lines = [(f"event: {event['type']}\n" if named else "") + f"data: {json.dumps(event)}\n\n" for event in events]
    return Response(200, [b": hello\n\n", *map(str.encode, lines)], {"Content-Type": "text/event-stream"})


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def signature(*signed):
    return base64.b64encode(hashlib.sha256(json.dumps(signed).encode()).digest()).decode()


class StrictServer:
    """Plays `script`: each step is a Response, or text and calls. Every reply reasons, and uses the same tokens."""

    def __init__(self):
        self.script, self.bodies, self.url = deque(), [], ""

    def answer(self, request):
        self.bodies.append(body := json.loads(request.body))
        try:
            json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
            self.check(request, body)
        except (AssertionError, ValueError) as error:
            return json_response({"error": {"message": f"broken rule: {error}"}}, 400)
        step = self.script.popleft()
        return step if isinstance(step, Response) else self.stream(body, *step)

    def call_id(self, number):
        return f"id_{len(self.bodies)}_{number}"


def check_pairs(steps):
    """`steps` are ("call" | "result" | "other", id): each call gets one result, in order, before anything else."""
    waiting, seen = [], set()
    for kind, call_id in steps:
        if kind == "call":
            assert re.fullmatch("[A-Za-z0-9_-]{1,40}", call_id) and call_id not in seen, "a bad or repeated id"
            seen.add(call_id)
            waiting.append(call_id)
        elif kind == "result":
            assert waiting and waiting.pop(0) == call_id, "a result answers no call"
        else:
            assert not waiting, "a call has no result"
    assert not waiting, "a call has no result"


class Chat(StrictServer):
    name, model, family, base, fixed, history = "chat", "chat/small", "OPENAI", "/v1", ["tools"], "messages"
    overflow = {"error": {"code": 400, "message": "This model's maximum context length is 4096 tokens."}}

    def check(self, request, body):
        from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

        assert (request.path, request.headers["Authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
        messages = [{key: each[key] for key in each if key != "reasoning_details"} for each in body["messages"]]
        validate(CompletionCreateParamsStreaming, body | {"messages": messages})
        assert body.get("tools") != [], "an empty list of tools"
        steps = []
        for message in messages:
            steps.append(("result" if message["role"] == "tool" else "other", message.get("tool_call_id")))
            for call in message.get("tool_calls", []):
                assert NAME.fullmatch(call["function"]["name"]), "a bad name"
                assert isinstance(json.loads(call["function"]["arguments"]), dict), "bad arguments"
                steps.append(("call", call["id"]))
        check_pairs(steps)

    def stream(self, body, text, calls=(), cut=False):
        from openai.types.chat import ChatCompletionChunk

        details = [{"type": "reasoning.text", "text": THOUGHT}, {"type": "reasoning.encrypted", "data": "sealed"}]
        deltas = [{"reasoning": THOUGHT, "reasoning_details": details}, *({"content": each} for each in halves(text))]
        for index, (name, arguments) in enumerate(calls):
            deltas.append({"tool_calls": [{"index": index, "id": self.call_id(index), "function": {"name": name}}]})
            deltas += [
                {"tool_calls": [{"index": index, "function": {"arguments": each}}]} for each in halves(arguments)
            ]
        events = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        events.append({"choices": [{"index": 0, "delta": {}, "finish_reason": "length" if cut else "stop"}]})
        usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
        if body["stream_options"]["include_usage"]:
            events.append({"choices": [], "usage": usage | {"prompt_tokens_details": {"cached_tokens": 60}}})
        for event in events:
            event |= {"id": "c", "created": 0, "model": "small", "object": "chat.completion.chunk"}
            ChatCompletionChunk.model_validate(event)
        return sse(*events)


class Responses(StrictServer):
    name, model, family, base = "openai", "openai/gpt-5", "OPENAI", "/v1"
    fixed, history = ["instructions", "tools"], "input"
    overflow = {"error": {"code": "context_length_exceeded", "message": "Your input is too large."}}

    def check(self, request, body):
        from openai.types import responses
        from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
        from openai.types.responses.response_input_param import FunctionCallOutput

        assert (request.path, request.headers["Authorization"]) == ("/v1/responses", f"Bearer {KEY}")
        validate(ResponseCreateParamsStreaming, {key: body[key] for key in body if key not in ("input", "tools")})
        assert body["store"] is False and "previous_response_id" not in body, "the server would keep the history"
        for tool in body.get("tools", []):
            validate(responses.FunctionToolParam, tool)
            assert tool["strict"] is False, "a strict tool with optional properties"
        kinds = {
            "message": (responses.EasyInputMessageParam, "other"),
            "reasoning": (responses.ResponseReasoningItemParam, "other"),
            "function_call": (responses.ResponseFunctionToolCallParam, "call"),
            "function_call_output": (FunctionCallOutput, "result"),
        }
        items = body["input"]
        for item, following in zip(items, [*items[1:], {}], strict=True):
            validate(kinds[item["type"]][0], item)
            assert NAME.fullmatch(item.get("name", "none")), "a bad name"
            if item["type"] == "reasoning":
                assert item["encrypted_content"] == signature(body["model"], item["id"]), "reasoning is not found"
                assert following.get("role") == "assistant" or "name" in following, "reasoning leads to nothing"
        check_pairs((kinds[item["type"]][1], item.get("call_id")) for item in items)

    def stream(self, body, text, calls=(), cut=False):
        from openai.types.responses import ResponseOutputItem

        reasoning = {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": THOUGHT}]}
        items = [reasoning | {"encrypted_content": signature(body["model"], "rs_1")}, reasoning | {"id": "rs_2"}]
        if text:
            message = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "phase": "commentary"}
            items.append(message | {"content": [{"type": "output_text", "text": text, "annotations": []}]})
        for index, (name, arguments) in enumerate(calls):
            call = {"type": "function_call", "id": "fc", "name": name, "arguments": arguments}
            items.append(call | {"call_id": self.call_id(index)})
        events = [{"type": "response.reasoning_summary_text.delta", "delta": THOUGHT}]
        for item in items:
            _validator(ResponseOutputItem).validate_python(item)
            events.append({"type": "response.output_item.added", "item": item | {"encrypted_content": "partial"}})
            if item["type"] == "message":
                events += [{"type": "response.output_text.delta", "delta": each} for each in halves(text)]
            events.append({"type": "response.output_item.done", "item": item})
        usage = {"input_tokens": 100, "output_tokens": 20, "input_tokens_details": {"cached_tokens": 60}}
        response = {"usage": usage, "incomplete_details": {"reason": "max_output_tokens"} if cut else None}
        last = {"type": "response.incomplete" if cut else "response.completed", "response": response}
        return sse(*events, last, named=True)


class Anthropic(StrictServer):
    name, model, family, base = "anthropic", "anthropic/claude-opus-4-6", "ANTHROPIC", ""
    fixed, history = ["system", "tools"], "messages"
    overflow = {"type": "error", "error": {"type": "invalid_request_error", "message": "prompt is too long: 9 > 8"}}

    def check(self, request, body):
        from anthropic import _constants, types
        from anthropic.types.message_create_params import MessageCreateParamsStreaming

        assert (request.path, request.headers["Authorization"]) == ("/v1/messages", f"Bearer {KEY}")
        assert request.headers["anthropic-version"] == _constants.ANTHROPIC_API_VERSION
        validate(MessageCreateParamsStreaming, body | {"messages": [], "tools": []})
        assert 1024 <= body.get("thinking", {}).get("budget_tokens", 1024) < body["max_tokens"], "a bad budget"
        assert 0 < json.dumps(body).count('"cache_control"') <= 4, "too many cache marks, or none"
        for tool in body.get("tools", []):
            validate(types.ToolParam, tool)
        messages, steps = body["messages"], []
        assert messages[0]["role"] == messages[-1]["role"] == "user", "the user must speak first and last"
        kinds = {
            "text": (types.TextBlockParam, "other"),
            "thinking": (types.ThinkingBlockParam, "other"),
            "redacted_thinking": (types.RedactedThinkingBlockParam, "other"),
            "tool_use": (types.ToolUseBlockParam, "call"),
            "tool_result": (types.ToolResultBlockParam, "result"),
        }
        for index, message in enumerate(messages):
            validate(types.MessageParam, message | {"content": ""})
            blocks = message["content"]
            assert blocks and "thinking" not in blocks[-1]["type"], "a message says nothing"
            for block in blocks:
                validate(kinds[block["type"]][0], block)
                assert block.get("text", "x").strip() and NAME.fullmatch(block.get("name", "x")), "blank text or name"
                if "thinking" in block["type"]:
                    signed = self._sign(body, index, block.get("thinking"))
                    assert block.get("signature", block.get("data")) == signed, "bound to a different conversation"
                steps.append((kinds[block["type"]][1], block.get("id") or block.get("tool_use_id")))
            steps += [("other", None)] * (message["role"] == "user")
        check_pairs(steps)

    def _sign(self, body, index, thought):
        return signature(body["model"], body.get("system"), body.get("tools"), body["messages"][:index], thought)

    def stream(self, body, text, calls=(), cut=False):
        from anthropic.types import RawMessageStreamEvent

        thinking = [{"type": "thinking_delta", "thinking": each} for each in halves(THOUGHT)]
        thinking.append({"type": "signature_delta", "signature": self._sign(body, None, THOUGHT)})
        blocks = [
            ({"type": "thinking", "thinking": "", "signature": ""}, thinking),
            ({"type": "redacted_thinking", "data": self._sign(body, None, None)}, []),
            ({"type": "text", "text": ""}, [{"type": "text_delta", "text": each} for each in halves(text)]),
        ]
        for index, (name, arguments) in enumerate(calls):
            deltas = [{"type": "input_json_delta", "partial_json": each} for each in halves(arguments)]
            blocks.append(({"type": "tool_use", "id": self.call_id(index), "name": name, "input": {}}, deltas))
        events = []
        for index, (block, deltas) in enumerate(blocks):
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        for event in events:
            _validator(RawMessageStreamEvent).validate_python(event)
        usage = {"input_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30}
        start = {"type": "message_start", "message": {"usage": usage | {"output_tokens": 1}}}
        end = {"type": "message_delta", "delta": {"stop_reason": "max_tokens" if cut else "end_turn"}}
        end["usage"] = {"output_tokens": 20, "input_tokens": None}
        return sse(start, {"type": "ping"}, *events, end, {"type": "message_stop"}, named=True)


class Gemini(StrictServer):
    name, model, family, base = "gemini", "gemini/gemini-3-pro", "GEMINI", ""
    fixed, history = ["systemInstruction", "tools"], "contents"
    overflow = {"error": {"code": 400, "message": "The input token count (9) exceeds the maximum number of tokens"}}

    def check(self, request, body):
        from google.genai import types

        assert re.fullmatch(r"/v1beta/models/gemini-[\w.-]+:streamGenerateContent\?alt=sse", request.path)
        assert request.headers["x-goog-api-key"] == KEY
        assert body.keys() <= {"systemInstruction", "contents", "tools", "generationConfig"}
        types.GenerationConfig.model_validate(body.get("generationConfig", {}))
        types.Content.model_validate(body.get("systemInstruction", {}))
        assert body.get("tools") != [], "an empty list of tools"
        for tool in body.get("tools", []):
            assert types.Tool.model_validate(tool).function_declarations, "an empty list of declarations"
        waiting, role = [], "model"
        for content in body["contents"]:
            parts = types.Content.model_validate_json(json.dumps(content)).parts
            assert parts and all(each.text != "" or each.thought_signature for each in parts), "an empty part"
            assert content["role"] == "user" or role == "user", "the model speaks only after the user"
            answers = [(each.name, each.id) for part in parts if (each := part.function_response)]
            assert answers == waiting, "calls and responses differ"
            waiting, role = [(each.name, each.id) for part in parts if (each := part.function_call)], content["role"]
            for part in [each for each in content["parts"] if "functionCall" in each][:1]:
                accepted = (signature(request.path, part["functionCall"]["name"]), "skip_thought_signature_validator")
                assert part.get("thoughtSignature") in accepted, "a call lacks its signature"
        assert role == "user", "the user must speak last"
        self._path = request.path

    def stream(self, body, text, calls=(), cut=False):
        from google.genai import types

        parts = [{"thought": True, "text": THOUGHT, "thoughtSignature": signature()}]
        parts += [{"text": each} for each in halves(text)]
        for index, (name, arguments) in enumerate(calls):
            call = {"name": name, "args": json.loads(arguments)} | ({"id": self.call_id(index)} if index else {})
            parts.append({"functionCall": call} | ({} if index else {"thoughtSignature": signature(self._path, name)}))
        events = [{"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts]
        usage = {"promptTokenCount": 100, "cachedContentTokenCount": 60}
        usage |= {"candidatesTokenCount": 5, "thoughtsTokenCount": 15}
        events.append({"candidates": [{"finishReason": "MAX_TOKENS" if cut else "STOP"}], "usageMetadata": usage})
        for event in events:
            types.GenerateContentResponse.model_validate_json(json.dumps(event))
        return sse(*events)


SERVERS = [Chat, Responses, Anthropic, Gemini]
