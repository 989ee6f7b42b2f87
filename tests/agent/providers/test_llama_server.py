"""The three formats that llama.cpp serves, against the real server and a real, tiny model."""

import json

import pytest

from dsh.agent.messages import ContextOverflow, Tool, ToolResult, UserMessage, without_thoughts
from dsh.engine.http_client import with_retries
from dsh.schema.cancellation import Cancellation
from tests.agent.providers import talking

# The test server's chat template shows the model how to call a tool of this shape.
STEP = {"type": "object", "properties": {"function": {"type": "string"}, "args": {"type": "object"}}}
RUN = {"chain": {"type": "array", "items": STEP}, "on": {"type": "string"}}
TOOLS = [Tool("run", "Call functions.", {"type": "object", "properties": RUN, "required": ["chain"]})]


def ask(*arguments, **options):
    """As the agent does, try again: the server may close a kept connection just as it is used."""
    return with_retries(lambda: talking.ask(*arguments, **options), Cancellation(), attempts=2)


@pytest.fixture(params=["chat", "openai", "anthropic"])
def provider(request, choose, model_server):
    settings = {"OPENAI_BASE_URL": model_server.url, "ANTHROPIC_BASE_URL": model_server.url}
    return choose(settings, f"{request.param}/smollm2")


def test_a_call_its_result_and_an_answer(provider):
    history = [UserMessage("Variables:\n$ctr: Container\n\nwhat does /a.txt in $ctr say?")]
    first = ask(provider, history, TOOLS)
    (call,) = first.calls
    assert call.name == "run" and "chain" in json.loads(call.arguments)
    second = ask(provider, [*history, without_thoughts(first), ToolResult(call, "good morning")], TOOLS)
    assert second.text and second.usage.output > 0
    assert second.usage.input > second.usage.cached_reads >= first.usage.input > 0


def test_overflow(provider):
    with pytest.raises(ContextOverflow):
        ask(provider, [UserMessage("1 " * 6000)], tools=[])
