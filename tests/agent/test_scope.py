"""What the agent is given, and what it is not."""

import json

import pytest

from dsh.schema.context import Variable
from tests.agent.toys import step


def told(model):
    return [message["content"] for message in model.requests[-1]["messages"] if message["role"] == "user"][-1]


@pytest.fixture
def token(shell):
    shell.bind("token", shell.ctx.call(None, "secret", {"name": "TOKEN"}))
    return shell.variables["token"].value


def test_text_goes_by_content_and_objects_by_reference(shell, scripted_model):
    shell.variables["who"] = Variable("the $ctr\n", "Whom to greet")
    shell.bind("sizes", [1, True])
    scripted_model.say("ok")
    shell.prompt(r"greet ${who}s in $ctr, $sizes, for \$who or $5, with $TOKEN, as $out")
    assert told(scripted_model).splitlines() == [
        "Variables:",
        "$ctr: Container",
        "$sizes: [Int] = '1 true'",
        "$who: String = 'the $ctr' (Whom to greet)",
        "",
        "greet the $ctrs in $ctr, 1 true, for $who or $5, with $TOKEN, as $out",
        "",
        "Not set yet; if the task calls for it, set with `save_as`: out",
    ]


def test_variables_are_listed_again_only_when_they_change(shell, scripted_model):
    scripted_model.say("1").say("2").say("3")
    shell.prompt("first")
    shell.prompt("second")
    assert told(scripted_model) == "second"
    shell.bind("new", 1)
    shell.prompt("third")
    assert "$new: Int" in told(scripted_model)


def test_sensitive_variables_are_withheld_on_every_route(shell, scripted_model, token):
    shell.bind("_private", "diary")
    shell.bind("ANTHROPIC_API_KEY", "sk-other")
    shell.bind("holder", shell.ctx.call(shell.variables["ctr"].value, "with-secret", {"secret": token}))
    scripted_model.call("run", chain=[step("variable-names")])
    for name in ("token", "_private", "ANTHROPIC_API_KEY", "holder", "TOKEN"):
        scripted_model.call("run", on=name, chain=[])
    scripted_model.say("ok")
    shell.prompt()
    assert told(scripted_model) == "Variables:\n$ctr: Container\n\ngo"
    assert scripted_model.tool_results[0] == "ctr"
    assert all(result.startswith("Error: nothing is called") for result in scripted_model.tool_results[1:])


def test_naming_a_secret_grants_that_value_but_not_its_text(shell, scripted_model, token):
    scripted_model.call("run", on="ctr", chain=[step("with-secret", secret="$token")])
    scripted_model.call("run", on="token", chain=[step("plaintext")]).say("ok")
    shell.prompt("use $token")
    shell.bind("token", shell.ctx.call(None, "secret", {"name": "OTHER"}))
    scripted_model.call("run", on="token", chain=[]).call("run", on="ctr", chain=[]).say("ok")
    shell.prompt()
    used, revealed, rebound, still_held = scripted_model.tool_results
    assert "$ctr now has" in used and "reveals a secret" in revealed and "nothing is called" in rebound
    assert still_held == "Container#2"


def test_a_revealed_secret_reaches_neither_the_model_nor_the_screen(shell, scripted_model, token):
    shell.bind("plain", shell.ctx.call(token, "plaintext"))
    shell.bind("pasted", "x" * 72 + "hunter2-hunter2")
    scripted_model.call("run", on="plain", chain=[]).call("run", on="pasted", chain=[]).say("it is hunter2-hunter2")
    shell.prompt("look at $plain and $pasted")
    assert "hunter2" not in json.dumps(scripted_model.requests)
    assert "".join(shell.shown) == "it is ***\n"


@pytest.mark.parametrize("name", ["OPENAI_BASE_URL", "DSH_MODEL", "https_proxy", "IFS", "_", "TOKEN", "token", "a b"])
def test_the_agent_cannot_bind_settings_or_what_it_cannot_see(shell, scripted_model, token, name):
    before = dict(shell.variables)
    scripted_model.call("run", on="ctr", chain=[], save_as=name).say("ok")
    shell.prompt()
    assert "may not bind" in scripted_model.tool_results[0]
    assert shell.variables == before


@pytest.mark.parametrize(
    "chain",
    [
        [step("host-file", path="/notes")],
        [step("container"), step("with-file", path="/a", source="/notes"), step("file", path="/a")],
    ],
    ids=["function", "conversion"],
)
def test_the_host_is_refused_unless_allowed(make_shell, scripted_model, chain):
    scripted_model.call("run", chain=[*chain, step("contents")]).say("no")
    shell = make_shell()
    assert shell.prompt() == "no"
    assert "--allow host-read" in scripted_model.tool_results[0] and "--allow host-read" in shell.notices[0]
    scripted_model.call("run", chain=[*chain, step("contents")]).say("yes")
    assert make_shell(allow=frozenset({"host-read"})).prompt() == "the host's /notes"
