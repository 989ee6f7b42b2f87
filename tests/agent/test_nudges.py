"""Nudges from real programs."""

from tests.agent.talk import ALPINE, assert_each_request_extends_the_last, sh, step, user_messages
from tests.support.loopback import json_response
from tests.support.screen import Screen

CTR = f"ctr=$({ALPINE})"


def spawn(command):
    return step("spawn", args=["sh", "-c", command])


def when_nudged(cause, then):
    """However the program and the model's calls interleave, act once dsh has told of `cause`."""
    done = []

    def reply(model, messages):
        if not done and cause in messages[-1]["content"]:
            done.append(then(model))
        else:
            model.say("Waiting.")

    return reply


def told(model):
    return "\n".join(message["content"] or "" for message in model.requests[-1]["messages"][1:])


def test_a_script_waits_for_a_question_and_then_for_the_exit(dsh, model):
    model.call("run", on="ctr", chain=[spawn("sleep 1; printf 'Go on? '; read a; sleep 1; echo got $a; exit 3")])
    answer = [step("send-line", text="y")]
    model.otherwise = when_nudged("waiting", lambda model: model.call("run", on="Terminal#1", chain=answer))
    dsh.output(f"{CTR}\n> go")
    question, ending = user_messages(model)[1:]
    assert all(words in question for words in ("[nudge] Terminal#1", "is waiting for input", "Go on?"))
    assert all(words in ending for words in ("exited with status 3", "got y"))
    assert_each_request_extends_the_last(model)


def test_a_long_exec_is_handed_over_and_not_killed(dsh, model):
    model.call("run", on="ctr", chain=[sh("echo building; sleep 2; echo built > /out"), "stdout"])
    take = {"on": "Terminal#1", "chain": ["snapshot"], "save_as": "ctr"}
    model.otherwise = when_nudged("exited with status 0", lambda model: model.call("run", **take))
    printed = dsh.output(f"{CTR}\n> go\n$ctr | file /out | contents", env={"DSH_HANDOVER_SECONDS": "0.3"})
    assert model.tool_results[0].startswith("Still running, as Terminal#1.")
    assert printed.endswith("built\n")


def test_a_silent_sleeper_meets_the_budget_or_the_deadline(dsh, model):
    model.otherwise = lambda model, messages: model.say("Waiting.")
    model.call("run", on="ctr", chain=[spawn("sleep 600"), step("nudge", after="0.1", every="0.1")])
    result = dsh.run(f"{CTR}\n> go", env={"DSH_NUDGE_BUDGET": "3"})
    assert (told(model).count("is still running"), "3 nudges with no word from you" in result.stderr) == (3, True)
    model.call("run", on="ctr", chain=[spawn("sleep 600")])
    result = dsh.run(f"{CTR}\n> go", env={"DSH_WAIT_SECONDS": "0.3"})
    assert (result.status, "at its deadline" in result.stderr) == (0, True)


def test_a_nudge_that_fails_to_send_is_delivered_once(dsh, model):
    model.call("run", on="ctr", chain=[spawn("sleep 1")]).say("Waiting.")
    model.respond(json_response({"error": {"message": "no"}}, 400)).say("Seen.")
    assert dsh.run(f"_set +e; {CTR}\n> go\n> and now?", "-q").stdout == "Waiting.\nSeen.\n"
    assert told(model).count("exited with status 0") == 1


def test_a_users_terminal_is_withheld_until_a_prompt_names_it(dsh, model):
    model.say("None.").call("run", on="_", chain=[step("ask", line="hello")]).say("It wanted a line.")
    dsh.output(f"t=$({ALPINE} | spawn sh -c 'while read a; do echo got $a; done')\n> one\n$t\n> why is $_ stuck?")
    assert "$t" not in user_messages(model)[0]
    assert model.tool_results[0].startswith("got hello")


def test_at_the_prompt_a_nudge_wakes_the_agent_and_keeps_the_half_typed_line(dsh, model):
    model.call("run", on="ctr", chain=[spawn("sleep 3; echo finished")]).say("Started.").say("It has finished.")
    with Screen(dsh, "--network", "none") as screen:
        screen.enter(CTR)
        screen.enter("> go")
        screen.expect_line("Started.")
        screen.wait_for_prompt()
        screen.type(".echo half")
        screen.expect_line("It has finished.")
        screen.wait_until(lambda: screen.cursor_line == "project ❯ .echo half")
        screen.type("-typed\r")
        screen.expect_line("half-typed")


def test_a_password_prompt_goes_to_the_user(dsh, model):
    model.call("run", on="ctr", chain=[spawn("stty -echo; printf 'Password: '; read p; echo; echo $p has ${#p}")])
    model.otherwise = lambda model, messages: model.say("Waiting.")
    with Screen(dsh, "--network", "none", "-c", f"{CTR}\n> go") as screen:
        screen.expect("press Enter to refuse")
        screen.type("hunter2-pw\r")
        assert screen.status() == 0
    assert b"hunter2" not in screen.raw
    assert "hunter2" not in str(model.requests)
    assert "exited with status 0" in told(model)


def test_a_terminal_started_in_the_middle_of_a_chain_gets_a_name(dsh, model):
    model.call("run", on="ctr", chain=[spawn("read a; read b; seq 100000; read c"), step("ask", line="one")])
    model.call("run", on="Terminal#1", chain=[step("ask", line="two")]).call("read", of="Terminal#1")
    model.call("run", on="Terminal#1", chain=["close"]).otherwise = lambda model, messages: model.say("Done.")
    dsh.output(f"{CTR}\n> go")
    first, long, page = model.tool_results[:3]
    assert "[the terminal is Terminal#1]" in first
    assert "`output`" in long and "all of it" not in long
    assert page.startswith("1: one\n2: two\n3: 1\n") and "[more from offset" in page
