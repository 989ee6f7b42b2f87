import json
import threading

import pytest

from dsh.agent.messages import Reply, ToolResult
from dsh.schema.cancellation import Cancellation
from dsh.schema.errors import Cancelled, DshError
from dsh.schema.values import String
from tests.agent.toys import step
from tests.support.scripted_model import chunk, event_stream

READ = [step("file", path="/w/yay.txt"), step("contents")]


def calls(*chains):
    functions = [{"name": "run", "arguments": json.dumps({"on": "ctr", "chain": chain})} for chain in chains]
    return [{"index": index, "id": f"c{index}", "function": function} for index, function in enumerate(functions)]


def test_without_a_call_the_result_is_the_reply(shell, scripted_model):
    scripted_model.call("functions").say("a reply in \x1b[2Jseveral pieces")
    result = shell.prompt()
    assert (type(result), result) == (String, "a reply in \x1b[2Jseveral pieces")
    assert len(shell.shown) > 2 and "".join(shell.shown) == "a reply in [2Jseveral pieces\n"


def test_otherwise_it_is_the_last_successful_calls(shell, scripted_model):
    scripted_model.call("run", on="ctr", chain=READ).call("run", on="nothing", chain=READ).say("It says PHP.")
    assert shell.prompt() == "PHP"


def test_each_request_begins_with_the_one_before(shell, scripted_model):
    scripted_model.call("run", on="ctr", chain=READ, save_as="text").say("one").say("two")
    shell.prompt()
    shell.prompt()
    assert len(scripted_model.requests) == 3
    for earlier, later in zip(scripted_model.requests, scripted_model.requests[1:], strict=False):
        assert {**later, "messages": later["messages"][: len(earlier["messages"])]} == earlier


def test_the_step_limit_ends_the_turn_and_keeps_the_work(make_shell, scripted_model):
    shell = make_shell(max_steps=2)
    for _ in range(2):
        scripted_model.call("run", on="ctr", chain=[step("with-new-file", path="/a", contents="more")])
    with pytest.raises(DshError, match="stopped after 2 steps"):
        shell.prompt()
    assert shell.texts_in("ctr") == ["PHP", "more", "more"]
    scripted_model.say("carrying on")
    assert shell.prompt() == "carrying on"


def test_an_interrupted_call_and_those_after_it_still_get_results(shell, scripted_model):
    three = calls(READ, [step("with-exec", args=["interrupt"])], READ)
    scripted_model.respond(event_stream(chunk("tool_calls", tool_calls=three))).say("ok")
    with pytest.raises(KeyboardInterrupt):
        shell.prompt()
    assert len(scripted_model.requests) == 1
    shell.prompt()
    assert scripted_model.tool_results == ["PHP", "Error: interrupted", "Error: interrupted"]


def test_cancelling_ends_a_stalled_reply(shell, scripted_model):
    released = threading.Event()

    def stalling():
        yield event_stream(chunk(content="thinking")).body[0]
        released.wait()

    scripted_model.respond(event_stream()._replace(body=stalling())).say("ok")
    shell.agent.show = lambda text: shell.ctx.cancellation.cancel()
    with pytest.raises(Cancelled):
        shell.prompt()
    released.set()
    shell.ctx.cancellation, shell.agent.show = Cancellation(), shell.shown.append
    assert shell.prompt("again") == "ok"
    assert scripted_model.requests[-1]["messages"][1:] == [
        {"role": "user", "content": "Variables:\n$ctr: Container\n\nagain"}
    ]


def test_no_call_of_a_truncated_reply_runs(shell, scripted_model):
    scripted_model.respond(event_stream(chunk("length", tool_calls=calls(READ))))
    scripted_model.respond(event_stream(chunk("length", content="half a")))
    assert shell.prompt() == "half a"
    assert scripted_model.tool_results == ["Error: not run, because the reply was truncated"]
    assert "cut short" in shell.notices[0]


def test_a_refusal_is_an_error(shell, scripted_model):
    scripted_model.respond(event_stream(chunk("content_filter", tool_calls=calls(READ))))
    with pytest.raises(DshError, match="refused to go on"):
        shell.prompt()
    assert shell.agent.history[-1].failed


def test_a_real_model_calls_a_tool_and_answers(make_shell, model_server):
    shell = make_shell(model_server.environment, max_steps=4)
    shell.prompt("what does /w/yay.txt in $ctr say?")
    first, result, last = shell.agent.history[1], shell.agent.history[2], shell.agent.history[-1]
    assert isinstance(result, ToolResult) and result.call == first.calls[0]
    assert result.call.name == "run" and "chain" in json.loads(result.call.arguments)
    assert isinstance(last, Reply) and last.text.strip() and last.text in "".join(shell.shown)


def test_a_real_server_reports_a_full_context(make_shell, model_server):
    with pytest.raises(DshError, match="too long for smollm2"):
        make_shell(model_server.environment).prompt("many words " * 6000)
