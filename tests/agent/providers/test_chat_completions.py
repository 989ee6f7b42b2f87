"""The quirks of the servers that speak Chat Completions."""

import json

import pytest

from dsh.agent.providers.event_stream import event_data
from tests.agent.providers.talking import ask
from tests.support.loopback import json_response, loopback_server
from tests.support.scripted_model import chunk, event_stream

A, B = '{"path": "a"}', '{"path": "b"}'
F = "read"


def piece(arguments=None, name=None, **fields):
    return chunk(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


def test_events_survive_any_cut():
    stream = ": comment\r\n\r\nevent: x\r\ndata: é\u2028\r\ndata:b\r\n\r\ndata:\n\ndata: last".encode()
    for cut in range(len(stream)):
        assert list(event_data([stream[:cut], stream[cut:]])) == ["é\u2028\nb", "last"]


@pytest.mark.parametrize(
    "events",
    [
        [piece(A[:5], F, index=0, id="a"), piece(B, F, index=1, id="b"), piece(A[5:], index=0), chunk("tool_calls")],
        [piece(A, F, id="a"), piece(B[:5], F, id="b"), piece(B[5:]), chunk("stop")],
        [piece(A, F, index=0, id="a"), piece(B, F, index=0, id="b"), {"choices": [], "usage": {}}],
        [piece(A, F, index=0), b": keep-alive\n\n", piece({"path": "b"}, F, index=1)],
        [piece(A[:5], F, index=0, id="a"), piece(A[5:], F, index=0, id="a"), piece(B, F, index=1, id="b")],
    ],
    ids=["interleaved", "no index", "one index", "no id", "repeated id"],
)
def test_calls_are_put_together_however_they_are_cut(choose, scripted_model, events):
    calls = ask(choose(scripted_model.respond(event_stream(*events)).environment)).calls
    assert [call[1:] for call in calls] == [(F, A), (F, B)]
    assert len({call.id for call in calls} - {""}) == 2


def test_missing_arguments_are_empty_and_malformed_ones_are_kept(choose, scripted_model):
    scripted_model.respond(event_stream(piece(None, F, id="a"), piece('{"pa', F, id="b")))
    assert [call.arguments for call in ask(choose(scripted_model.environment)).calls] == ["{}", '{"pa']


@pytest.mark.parametrize(
    ("model", "path"), [("mine", "/openai/deployments/mine/chat/completions"), ("openai/mine", "/openai/responses")]
)
def test_azure_without_streaming(choose, model, path):
    whole = {
        "choices": [{"message": {"content": "whole"}, "finish_reason": "stop"}],
        "output": [{"type": "message", "content": [{"type": "output_text", "text": "whole"}]}],
    }
    with loopback_server(lambda request: json_response(whole)) as server:
        settings = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "key", "OPENAI_AZURE_VERSION": "2025-04-01"}
        assert ask(choose(settings | {"OPENAI_DISABLE_STREAMING": "true"}, model)).text == "whole"
    (request,) = server.requests
    assert request.path == f"{path}?api-version=2025-04-01"
    assert (request.headers["api-key"], request.headers["Authorization"]) == ("key", None)
    assert json.loads(request.body)["stream"] is False and b"stream_options" not in request.body
