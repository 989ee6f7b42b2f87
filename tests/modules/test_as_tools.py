"""A module's functions as a model's tools."""

import pytest

from tests.support.git_servers import Repository

TOKEN = "tok-5f2a9c0e71"
TASKS = """
@object_type
class Tasks:
    shown: str = field(default="yes", tool=True)
    hidden: str = "no"

    @function
    def notes(self, source: Directory = "/") -> str:
        return source.file("notes").contents() + " " + " ".join(sorted(source.entries()))

    @function
    def length(self, token: Secret = "$GH_TOKEN") -> int:
        return len(token.plaintext())
"""


@pytest.fixture(autouse=True)
def tasks(module):
    module("tasks", TASKS)


def test_a_default_path_is_the_agents_workspace(dsh, scripted_model):
    Repository(dsh.folder).commit({"notes": "old", ".env": "A=1"})
    scripted_model.call("run", on="workspace", chain=[{"function": "with-new-file", "args": ["notes", "new"]}])
    scripted_model.call("run", chain=[{"function": "notes"}]).say("Done.")
    dsh.output("> edit and read", "--no-env", env=scripted_model.environment)
    assert scripted_model.tool_results[1] == "new dsh.toml main.py notes"


def test_a_default_secret_is_withheld_until_a_prompt_names_it(dsh, scripted_model):
    for _ in range(2):
        scripted_model.call("run", chain=[{"function": "length"}]).say("Done.")
    script = "GH_TOKEN=$(secret env://GH_TOKEN)\n> measure it\n> measure $GH_TOKEN"
    dsh.output(script, env={"GH_TOKEN": TOKEN, **scripted_model.environment})
    withheld, given = scripted_model.tool_results
    assert ("name it in a prompt" in withheld, given) == (True, "14")


def test_with_current_module_offers_its_functions_and_only_the_fields_asked_for(dsh, scripted_model):
    scripted_model.call("functions").call("run", chain=[{"function": "shown"}])
    scripted_model.call("run", on="t", chain=[{"function": "hidden"}]).say("Done.")
    given = "env | with-current-module | with-tasks-input t $(.) --include-functions hidden"
    dsh.output(f"llm | with-env $({given}) | with-prompt go | last-reply", env=scripted_model.environment)
    listing, *fields = scripted_model.tool_results
    assert [line.partition("(")[0] for line in listing.splitlines()] == ["length", "notes", "shown", "tasks"]
    assert fields == ["yes", "no"]
