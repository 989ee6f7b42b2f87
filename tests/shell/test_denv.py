"""`.save` and `.load`."""

from __future__ import annotations

import pytest

from tests.shell.harness import Toy, run

ENVIRON = {"TOKEN": "hunter2-hunter2"}


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project" / ".git").mkdir(parents=True)
    return tmp_path / "project"


def test_saved_recipes_name_each_other_and_load_without_running(project):
    script = "a=$(box | with-exec ls -l | sync); b=$($a | with-box $a); n=$(int -3); t='env:x'; l=(x 'y z'); .save"
    assert run(project, script, ENVIRON).status == 0
    assert (project / ".denv").read_text() == (
        "# dsh env 1\n\na=$(box | with-exec ls -l | sync)\nb=$($a | with-box $a)\nn=$(int -3)\nt='env:x'\nl=(x 'y z')\n"
    )
    toy = Toy(project)
    assert (toy.line(".load").status, toy.runs) == (0, [])
    assert toy.line("$b | count; kind $n; echo $t ${l[1]}").out == "4intenv:x y z\n"


def test_host_paths_follow_the_file(project):
    run(project, "p=$(page notes); .save")
    moved = project.rename(project.with_name("clone"))
    (moved / "notes").write_text("here")
    assert run(moved.parent, ".load clone/.denv; $p | contents").out == "here"


def test_no_secret_value_is_written(project):
    script = "t=$(secret env://TOKEN); a=x$($t | plaintext); b=$(set-secret abc); c=$TOKEN; export d=1; .save"
    assert run(project, script, ENVIRON).err.count("left out") == 3
    assert (project / ".denv").read_text() == "# dsh env 1\n\nt=$(secret env://TOKEN)\n"
    assert "never saved" in run(project, ".save TOKEN", ENVIRON).err
    assert "never saved" in run(project, "box; .save _").err


def test_other_lines_stay_and_dependents_keep_their_value(project):
    (project / ".denv").write_text("# Base\na=$(box)\nb=$($a | with-word b)  # mine\nv=1")
    run(project, ".load; a=$($b | with-word c); .save")
    assert (project / ".denv").read_text() == (
        "# Base\na=$(box | with-word b | with-word c)\nb=$(box | with-word b)  # mine\nv=1\n"
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("echo hi", "only assignments"),
        ("x=$(echo hi)", "may not use `echo`"),
        ("x=$(box > f)", "only words and pipelines"),
        ("x=$(box | export f)", "writes to the host"),
        ("x=$(box | with-exec a | count)", "loading bindings runs nothing"),
        ("x=$(secret env://TOKEN | plaintext)", "reveals a secret"),
        ("x='open", "never closed"),
    ],
)
def test_a_bad_file_is_refused_whole(project, line, cause):
    (project / ".denv").write_text(f"first=1\n{line}\n")
    toy = Toy(project, ENVIRON, interactive=True)
    err = toy.line(".load").err
    assert err.startswith(".denv:2:") and cause in err
    assert (toy.shell.variable("first"), toy.runs, (project / "f").exists()) == (None, [], False)


def test_a_newer_format_is_refused(project):
    (project / ".denv").write_text("# dsh env 2\n")
    assert "format version 2" in run(project, ".load").err


def test_an_override_takes_the_bindings_type(project):
    (project / ".denv").write_text("# dsh env 1\n# The API's token\nTOKEN=env:OTHER\nPORT=$(int 1)\n")
    toy = Toy(project, ENVIRON)
    toy.shell.load_bindings(".denv", below_environment=True)
    toy.shell.set_variable("PORT", "80")
    assert toy.line("kind $PORT; $TOKEN | plaintext").out == "inthunter2-hunter2"
    assert toy.shell.ctx.bindings.lookup("TOKEN").description == "The API's token"
