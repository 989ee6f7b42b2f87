import pytest

from dsh.agent.excerpts import RESULT_LIMIT
from dsh.schema.effects import AGENT
from tests.agent.toys import step

READ = [step("file", path="/w/yay.txt"), step("contents")]


@pytest.fixture
def use(shell, scripted_model):
    """Let the model use one tool, and give what it is told."""

    def use(tool="run", prompt="go", **arguments):
        scripted_model.call(tool, **arguments).say("done")
        shell.prompt(prompt)
        return scripted_model.tool_results[-1]

    return use


def test_a_chain_runs_at_once_and_is_shown_as_a_pipeline(use, shell):
    assert use(on="$ctr", chain=READ) == "PHP"
    titles = [event.activity.title for event in shell.events if event.kind == "ended" and event.activity.kind == "tool"]
    assert titles == ["$ctr | file /w/yay.txt | contents"]


def test_objects_travel_by_handle_across_turns(use, shell):
    assert use(on="ctr", chain=READ[:1]) == "File#1"
    use(chain=[step("container"), step("with-file", path="/copy", source="File#1")], save_as="copy")
    assert (shell.texts_in("copy"), shell.authors) == (["PHP"], {"copy": AGENT})
    assert shell.notices == ["The agent set $copy (Container)."]


def test_a_modifying_call_moves_the_variable(use, shell):
    chain = [step("with-new-file", path="/b", contents="new"), step("file", path="/b"), step("contents")]
    assert use(on="ctr", chain=chain) == "new\n[$ctr now has these changes]"
    assert shell.texts_in("ctr") == ["PHP", "new"]


def test_saving_under_another_name_moves_nothing(use, shell):
    use(on="ctr", chain=[step("with-new-file", path="/b", contents="new")], save_as="other")
    assert (shell.texts_in("ctr"), shell.texts_in("other")) == (["PHP"], ["PHP", "new"])


def test_a_failed_chain_is_reported_and_moves_nothing(use, shell):
    result = use(on="ctr", chain=[step("with-new-file", path="/b", contents=""), step("with-exec", args=["make"])])
    assert (result, shell.authors) == ("Error: make ended with status 127\nnot found", {})


def test_a_command_reports_its_output(use):
    assert "combined-output: hi" in use(on="ctr", chain=[step("with-exec", args=["echo", "hi"])])


def test_text_is_literal_unless_it_is_a_ref(use, shell):
    shell.bind("word", "hello")
    chain = [step("with-exec", args=["echo", "$word", {"ref": "word"}]), step("combined-output")]
    assert use(on="ctr", chain=chain).startswith("$word hello\n")


def test_a_list_of_objects_has_handles_and_takes_functions(use):
    assert use(on="ctr", chain=[step("files")]) == "FileList#1, of 1: File#1"
    assert use(on="FileList#1", chain=[step("contents")]) == "PHP"


def test_sloppy_spellings_are_forgiven(use, shell):
    use(
        on="ctr",
        chain='{"function": "Container.withNewFile", "args": {"path": 1, "contents": "a", "repeat_count": 2.0}}',
    )
    assert shell.texts_in("ctr") == ["PHP", "aa"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"on": "ctrr", "chain": READ}, "Did you mean `ctr`?"),
        ({"on": "ctr", "chain": [step("with-exek")]}, "Did you mean `with-exec`?"),
        ({"on": "ctr", "chain": [step("file")]}, "needs its argument `path`"),
        ({"on": "ctr", "chain": [step("file", paht="x")]}, "Did you mean `path`?"),
        ({"on": "ctr", "chain": [step("file", path={"a": 1})]}, "is a JSON object"),
        ({"on": "ctr", "chain": [step("file", path="\ud800")]}, "not valid JSON"),
        ({"on": "ctr", "chain": [step("with-file", path="x", source="ctr")]}, "expected a File"),
        ({"on": "ctr", "chain": [step("with-file", path="x", source="File#9")]}, "nothing is called `File#9`"),
        ({"on": "ctr", "chain": [*READ, step("size")]}, "a String has no function"),
        ({"on": "ctr", "chain": [{"function": "file", "path": "x"}]}, "malformed"),
        ({"on": "ctr", "chain": 7}, "malformed"),
        ({"on": "ctr", "chain": [step("with-exec", args=[["echo"]])]}, "list of lists"),
        ({"chain": READ}, "It is a function of Container"),
        ({"chain": []}, "chain is empty"),
        ({"object": "ctr"}, "takes no `object`"),
        ({"tool": "bash"}, "no tool `bash`"),
        ({"tool": "functions", "type": "Contaner"}, "Did you mean `Container`?"),
    ],
)
def test_a_mistake_is_explained_to_the_model(use, arguments, words):
    result = use(**arguments)
    assert result.startswith("Error: ") and words in result


def test_a_long_result_is_cut_but_can_be_passed_on_whole(use, shell):
    text = "start\n" + "line\n" * 50_000 + "end"
    shell.bind("long", text)
    result = use(on="long", chain=[])
    assert len(result) < RESULT_LIMIT + 200
    assert result.startswith("start") and "in 50002 lines" in result and result.endswith("end\n[all of it is String#1]")
    use(on="ctr", chain=[step("with-new-file", path="/long", contents={"ref": "String#1"})])
    assert shell.texts_in("ctr")[-1] == text


@pytest.mark.parametrize(("text", "told"), [("\x7fELF\0\udcff", "[binary data, 6 bytes]"), ("caf\udce9", "caf\ufffd")])
def test_bytes_that_are_not_text_are_never_sent(use, shell, text, told):
    shell.bind("data", text)
    assert use(on="data", chain=[]).splitlines()[0] == told


def test_functions_are_described_from_their_declarations(use):
    assert "container() -> Container: An empty container." in use("functions")
    listing = use("functions", type="$ctr")
    assert "with-new-file(path: String, contents: String, …) -> Container: Add a file." in listing
    assert "terminal" not in listing
    explained = use("functions", type="container", function="with-new-file")
    assert "- repeat-count (Int, optional, default 1): How often to write the contents." in explained
