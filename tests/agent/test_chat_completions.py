import pytest

from dsh.agent.providers.event_stream import event_data
from dsh.agent.turn import ATTEMPTS
from dsh.schema.errors import DshError
from tests.support.loopback import Response, json_response
from tests.support.scripted_model import chunk, event_stream


def failure(status, headers=None, **error):
    return json_response({"error": {"message": "the server's words", **error}}, status, headers)


def piece(arguments=None, name=None, **fields):
    return chunk(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


def test_events_survive_any_cut():
    stream = ": comment\r\n\r\nevent: x\r\ndata: é\u2028\r\ndata:b\r\n\r\ndata:\n\ndata: last".encode()
    for cut in range(len(stream)):
        assert list(event_data([stream[:cut], stream[cut:]])) == ["é\u2028\nb", "last"]


@pytest.mark.parametrize(
    ("environ", "settings", "sent"),
    [
        ({}, {}, {"model": "scripted", "stream": True}),
        ({"DSH_MODEL": "b"}, {"effort": "low"}, {"model": "b", "stream": True, "reasoning_effort": "low"}),
        ({"DSH_MODEL": "b", "OPENAI_DISABLE_STREAMING": "true"}, {"model": "c"}, {"model": "c", "stream": False}),
    ],
)
def test_settings_reach_the_request(make_shell, scripted_model, environ, settings, sent):
    scripted_model.respond(json_response({"choices": [{"message": {"content": "whole"}, "finish_reason": "stop"}]}))
    assert make_shell(environ, **settings).prompt() == "whole"
    request = scripted_model.requests[0]
    assert {key: value for key, value in request.items() if key not in ("messages", "tools")} == sent
    assert [tool["function"]["name"] for tool in request["tools"]] == ["run", "functions"]
    assert scripted_model.headers[0]["authorization"] == "Bearer scripted-key"


def test_the_key_may_be_a_secret_in_a_shell_variable(shell, scripted_model):
    shell.bind("OPENAI_API_KEY", shell.ctx.call(None, "secret", {"name": "TOKEN"}))
    scripted_model.say("ok")
    shell.prompt()
    assert scripted_model.headers[0]["authorization"] == "Bearer hunter2-hunter2"


@pytest.mark.parametrize(
    ("environ", "problem"),
    [
        ({"OPENAI_BASE_URL": "", "OPENAI_API_KEY": ""}, "no model is set up"),
        ({"OPENAI_BASE_URL": "localhost:11434"}, "not an http or https URL"),
        ({"OPENAI_API_KEY": "sk-\u2026"}, "a character that no key has"),
    ],
)
def test_a_bad_setup_is_explained(make_shell, environ, problem):
    with pytest.raises(DshError, match=problem):
        make_shell(environ).prompt()


A, B = '{"type": "File"}', '{"type": "Secret"}'
F = "functions"


@pytest.mark.parametrize(
    "events",
    [
        [piece(A[:5], F, index=0, id="a"), piece(B, F, index=1, id="b"), piece(A[5:], index=0), chunk("tool_calls")],
        [piece(A, F, id="a"), piece(B[:5], F, id="b"), piece(B[5:]), chunk("stop")],
        [piece(A, F, index=0, id="a"), piece(B, F, index=0, id="b"), {"choices": [], "usage": {}}],
        [piece(A, F, index=0), b": keep-alive\n\n", piece({"type": "Secret"}, F, index=1)],
        [piece(A[:5], F, index=0, id="a"), piece(A[5:], F, index=0, id="a"), piece(B, F, index=1, id="b")],
    ],
    ids=["interleaved", "no index", "one index", "no id", "repeated id"],
)
def test_calls_are_put_together_however_they_are_cut(shell, scripted_model, events):
    scripted_model.respond(event_stream(*events)).say("ok")
    shell.prompt()
    replayed = scripted_model.requests[1]["messages"][2]["tool_calls"]
    assert [call["function"] for call in replayed] == [{"name": F, "arguments": A}, {"name": F, "arguments": B}]
    assert len({call["id"] for call in replayed} - {""}) == 2


def test_missing_arguments_are_empty_and_malformed_ones_are_not_replayed(shell, scripted_model):
    scripted_model.respond(event_stream(piece(None, F, id="a"), piece('{"type', F, id="b"))).say("ok")
    shell.prompt()
    listing, complaint = scripted_model.tool_results
    assert "container()" in listing and "not valid JSON" in complaint
    assert [call["function"]["arguments"] for call in scripted_model.requests[1]["messages"][2]["tool_calls"]] == [
        "{}"
    ] * 2


def test_reasoning_is_not_shown_and_goes_back_only_to_its_model(shell, scripted_model):
    thinking = [chunk(reasoning="hm", reasoning_content="hm", reasoning_details=[{"n": n}]) for n in (1, 2)]
    scripted_model.respond(event_stream(*thinking, chunk("stop", content="a"))).say("b").say("c")
    shell.prompt()
    shell.prompt()
    shell.bind("DSH_MODEL", "another")
    shell.prompt()
    assert "".join(shell.shown) == "a\nb\nc\n"
    assert scripted_model.requests[1]["messages"][2]["reasoning_details"] == [{"n": 1}, {"n": 2}]
    assert scripted_model.requests[2]["messages"][2] == {"role": "assistant", "content": "a"}


@pytest.mark.parametrize(
    "first",
    [
        failure(429),
        failure(529),
        failure(400, {"x-should-retry": "true"}),
        event_stream(chunk(content="half"), done=False),
        event_stream(b'data: {"choi', done=False),
        event_stream(chunk(content="half"), {"error": {"code": 502, "message": "upstream"}}),
    ],
)
def test_a_passing_failure_is_retried(shell, scripted_model, waits, first):
    scripted_model.respond(first).respond(event_stream(chunk("stop", content="whole"), done=False))
    assert shell.prompt() == "whole"
    assert scripted_model.requests[0] == scripted_model.requests[1]


def test_retries_wait_as_asked_and_end(shell, scripted_model, waits):
    for _ in range(ATTEMPTS):
        scripted_model.respond(failure(503, {"retry-after-ms": "1500", "Retry-After": "9"}))
    with pytest.raises(DshError, match="status 503") as caught:
        shell.prompt()
    assert (caught.value.detail, waits) == ("the server's words", [1.5] * (ATTEMPTS - 1))


@pytest.mark.parametrize(
    ("response", "problem"),
    [
        (failure(401, message="bad key scripted-key"), "refused access"),
        (failure(429, code="insufficient_quota"), "no credit"),
        (failure(402), "no credit"),
        (failure(404), "status 404"),
        (failure(500, {"x-should-retry": "false"}), "status 500"),
        (event_stream({"error": {"code": "context_length_exceeded"}}), "too long"),
        (Response(200, b"<html>"), "not answer with a chat completion"),
        (json_response({"status": "ok"}), "not answer with a chat completion"),
        (event_stream({"choices": [7]}), "not answer with a chat completion"),
    ],
)
def test_a_lasting_failure_is_explained_at_once(shell, scripted_model, response, problem):
    scripted_model.respond(response)
    with pytest.raises(DshError, match=problem) as caught:
        shell.prompt()
    assert len(scripted_model.requests) == 1
    assert caught.value.hint and "scripted-key" not in caught.value.detail
