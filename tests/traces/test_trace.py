import json
import re
import subprocess
import sys

from tests.support.images import entry, tar_layer
from tests.support.parts import busybox_layer
from tests.support.screen import Screen

ALPINE = "container | from alpine"
BUILD = f"""{ALPINE} | with-env-variable MODE $MODE | with-directory /src ./src | with-mounted-directory /docs ./docs |
    with-exec sh -c 'cat /src/a > /out' | with-exec cat /out | stdout"""


def spans(dsh):
    return json.loads(dsh("trace", "--json").stdout)["spans"]


def outline(dsh):
    """Each line of the tree, without its number, time and bar."""
    lines = dsh("trace").stdout.splitlines()[1:]
    return [re.sub(r" +(cached|[\d.]+m?s)[ █▏]*$", "", re.sub(r"^ *\d+ |^ +(?=[│!])", "", line)) for line in lines]


def stored(dsh):
    return sorted((dsh.home / "state/traces").iterdir())


def test_a_quiet_run_leaves_a_tree_with_its_logs_and_its_failure(dsh):
    assert "nothing has run" in dsh("trace").stderr
    script = f"{ALPINE} | with-exec echo one | with-exec sh -c 'printf \"two\\033[2J\\n\"; exit 3'"
    assert dsh.run(script, "-q").status == 3
    lines = outline(dsh)
    assert lines[:2] == ["  ✔ from alpine", "  ✔ with-exec echo one"]
    assert lines[2].startswith("  ✘ with-exec sh") and lines[3:] == ["│ two", "! `sh` exited with status 3"]
    assert "█" in dsh("trace").stdout and "│ one" in dsh("trace", "logs").stdout
    assert dsh("trace", "2").stdout.endswith("process.exit.code: 0\none\n")
    assert dsh.output(".trace") == dsh("trace").stdout  # and looking is not a run
    assert (dsh("trace", "9").status, dsh("trace", "1", "2").status) == (2, 2)
    dsh.run(script, "-q")
    assert [span["outcome"] for span in spans(dsh)] == ["failed", "cached", "cached", "failed"]
    assert "│ one" in dsh("trace", "logs").stdout
    assert "nothing has run" in dsh("trace", cwd=dsh.root / "home").stderr


def test_why_names_the_file_the_variable_and_the_image(dsh, registry):
    def why(mode="a", *options, script=BUILD):
        dsh.output(script.replace("alpine", image), "-e", f"MODE={mode}", *options)
        return [line.strip() for line in dsh.output(".why").splitlines() if not line[0].isdigit()]

    image = registry.push_layers("moving", [busybox_layer()])
    dsh.write("src/a", "1"), dsh.write("docs/b", "1")
    assert why()[:2] == ["the image was not in the store", "it is new: no stored trace of this project has it"]
    dsh.write("src/a", "1")  # a new time alone
    assert why() == ["Nothing reran: every command was cached."]
    dsh.write("src/a", "2")
    assert why() == ["/src/a changed", "step 4 ran, and gave it other files: /out changed, /src/a changed"]
    assert why("b") == ["the variable MODE changed"] * 2
    dsh.write("docs/c", "").with_name("b").chmod(0o700)
    assert why("b")[:2] == ["the permissions of /docs/b changed", "/docs/c is new"]
    changed = why("b", script=BUILD.replace("cat /out", "head /out"))
    assert changed == ["the command changed, from `with-exec cat /out`"]
    assert why("b", "--no-cache") == ["dsh was run with --no-cache"] * 2
    registry.push_layers("moving", [busybox_layer(), tar_layer([entry("new")])])
    pulled, first, _ = why("b", "--pull", "always")
    assert pulled == "dsh was run with --pull always"
    assert re.fullmatch(r"a new image: \S+@sha256:\w{12}, where it was \S+@sha256:\w{12}", first)


def test_no_secret_is_stored(dsh):
    token = "ghp_" + "x" * 30
    script = f"""{ALPINE} | with-env-variable PLAIN plain-value | with-exec echo late-secret {token} | sync
        {ALPINE} | with-secret-variable S env://S | with-exec sh -c 'echo $S; false'"""
    assert dsh.run(script, "--progress", "plain", env={"S": "late-secret"}).status == 1
    (path,) = stored(dsh)
    assert "with-exec echo *** ***" in path.read_text()
    assert not re.search(f"late-secret|{token}|plain-value", path.read_text())
    assert path.stat().st_mode & 0o077 == 0


def test_traces_are_bounded_and_versioned(dsh):
    dsh.write("a", "")
    dsh.output("for i in {1..2100}; do file a $i | export a; done; host | directory nowhere | entries || true", "-q")
    tree = dsh("trace").stdout
    assert "101 more spans were not kept" in tree and "✘ directory nowhere" in tree
    (path,) = stored(dsh)
    for number in range(30):
        path.with_name(f"{number:020}{path.name[20:]}").write_text("{")
    for number in range(120):
        path.with_name(f"{number:020}-another.json").write_text("")
    dsh.output("host | directory . | entries")
    assert len(stored(dsh)) <= 100 and sum(each.name[20:] == path.name[20:] for each in stored(dsh)) <= 20
    stored(dsh)[-1].write_text('{"format": 2}')
    assert "has format 2" in dsh("trace").stderr


def test_the_agents_recovery_can_be_followed(dsh, scripted_model):
    def run(*words):
        chain = ["container", {"function": "from", "args": "alpine"}, {"function": "with-exec", "args": list(words)}]
        scripted_model.call("run", chain=[*chain, "stdout"])

    scripted_model.call("runn")
    run("ehco", "hi"), run("echo", "hi")
    scripted_model.say("It says hi.")
    dsh.output("> go", "-q", env=scripted_model.environment)
    found = spans(dsh)
    (agent,) = (number for number, span in enumerate(found) if span["kind"] == "agent")
    turn = [(span["kind"], span["outcome"]) for span in found if span["parent"] == agent]
    asked = ("model", "done")
    assert turn == [asked, ("tool", "failed"), asked, ("tool", "failed"), asked, ("tool", "done"), asked]
    step = next(span for span in found if span["title"] == "with-exec echo hi")
    assert found[step["parent"]]["title"] == "container | from alpine | with-exec echo hi | stdout"
    tree = dsh("trace", "logs").stdout
    assert "! there is no tool `runn`" in tree and "│ It says hi." in tree


def test_a_service_is_a_span_for_as_long_as_it_runs(dsh):
    dsh.output(f"""web=$({ALPINE} | with-exposed-port 80 | as-service --args httpd,-f,-vv)
        {ALPINE} | with-service-binding web $web | with-exec --expect ANY wget -q http://web/late | sync""")
    service, step = (next(each for each in spans(dsh) if word in each["title"]) for word in ("service", "wget"))
    assert (service["kind"], service["outcome"]) == ("service", "done") and "url:/late" in service["log"]
    assert service["start"] + service["seconds"] >= step["start"] + step["seconds"] - 0.001
    assert "a service is bound" in dsh.output(".why")


def test_a_module_call_holds_its_steps(dsh):
    assert dsh("init", "--name", "sample").status == 0
    dsh.output("hello")
    found = spans(dsh)
    call = next(number for number, span in enumerate(found) if span["attributes"].get("dsh.module") == "sample")
    assert found[call]["title"].startswith("sample") or found[call]["title"].startswith("hello")
    source = next(dsh.folder.rglob("*.py"))
    source.write_text(source.read_text() + "\n# edited\n")
    dsh.output("hello")
    assert "the source of sample changed" in dsh.output(".why")


def test_at_the_prompt_the_last_run_is_the_last_line_that_ran_anything(dsh):
    with Screen(dsh, columns=70) as screen:
        for line in (f"{ALPINE} | with-exec echo first", f"{ALPINE} | with-exec echo second", "x=1", ".trace"):
            screen.enter(line)
        screen.expect("1   ✔ with-exec echo second")
        tree = screen.text.partition("0 ✔ a line at the prompt")[2]
        assert "first" not in tree and "█" in tree


def test_a_cached_run_imports_no_telemetry(dsh):
    dsh.output(script := f"{ALPINE} | with-exec true | stdout")
    command = [sys.executable, "-X", "importtime", "-m", "dsh", "-c", script]
    imported = subprocess.run(command, env=dsh.env, cwd=dsh.folder, capture_output=True, text=True).stderr
    assert "dsh.traces.recorder" in imported and not re.search("opentelemetry|traces.(tree|why|otlp)", imported)
