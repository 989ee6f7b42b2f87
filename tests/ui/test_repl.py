"""The real prompt on a real terminal."""

import signal

import pytest

from tests.support.screen import Screen

ALPINE = "container | from alpine"


@pytest.fixture
def screen(dsh):
    with Screen(dsh) as screen:
        yield screen


def test_a_result_without_a_newline_still_leaves_a_fresh_prompt(screen):
    screen.enter("string abc")
    screen.expect_line("abc")
    screen.wait_for_prompt()
    assert screen.cursor_line == "project ❯"


def test_unfinished_input_continues(screen):
    screen.enter("for word in a b; do")
    screen.type("string x$word |\r")
    screen.expect("…")
    screen.type("\x03")
    screen.enter("for word in a b; do")
    screen.type(".echo got-$word\rdone\r")
    screen.expect_line("got-b")


def test_the_shell_carries_on_after_an_error_and_ctrl_d_leaves(screen):
    screen.enter("contaner")
    screen.expect("Did you mean `container`?")
    screen.enter(".echo still here")
    screen.expect_line("still here")
    screen.wait_for_prompt()
    screen.type("\x04")
    assert screen.status() == 0
    assert screen.is_cooked


def test_ctrl_c_stops_the_work_and_keeps_the_shell(screen):
    screen.enter(f"kept=yes; {ALPINE} | with-exec sh -c 'echo run$((1+1)); sleep 600'")
    screen.expect("│ run2")
    screen.type("\x03")
    screen.enter(f"{ALPINE} | with-exec echo kept-$kept | stdout")
    screen.expect_line("kept-yes")
    assert "│ run2" not in screen.text


def test_each_line_sees_the_hosts_edits(dsh, screen):
    dsh.write("f", "one")
    screen.enter("f=$(host | file f); $f | contents")
    screen.expect_line("one")
    dsh.write("f", "two")
    screen.enter("$f | contents")
    screen.expect_line("two")


def test_history_outlives_the_shell_and_holds_no_secret(dsh):
    private = ["s=$(set-secret a hunter2-x)", "API_TOKEN=hunter2-y", "secret hunter2-z"]
    with Screen(dsh) as screen:
        for line in [".echo remembered", *private, ".exit"]:
            screen.enter(line)
        assert screen.status() == 1
    assert "hunter2" not in "".join(path.read_text() for path in (dsh.home / "state/history").iterdir())
    with Screen(dsh) as screen:
        screen.wait_for_prompt()
        screen.type("\x1b[A\x1b[A\r")
        screen.expect_line("remembered")


def test_a_jobs_output_appears_above_a_half_typed_line(dsh, screen):
    screen.enter("{ until [ -e go ]; do :; done; .echo from-$((1+1)); } &")
    screen.wait_for_prompt()
    screen.type(".echo half")
    screen.expect("1 job ❯ .echo half")
    dsh.write("go", "")
    screen.expect_line("from-2")
    screen.wait_until(lambda: screen.cursor_line.endswith("❯ .echo half"))


def test_a_terminal_follows_resizes_and_gives_the_screen_back(dsh_as_each_user):
    with Screen(dsh_as_each_user) as screen:
        screen.enter(f"{ALPINE} | with-workdir /w | terminal")
        screen.expect("/w #")
        screen.type("stty size\r")
        screen.expect("40 100\n/w #")
        screen.resize(30, 90)
        screen.type("until [ \"$(stty size)\" = '30 90' ]; do :; done; echo re$((1+1))\r")
        screen.expect("re2\n/w #")
        screen.interrupt_a_program("/w #")
        screen.type("exit\r")
        screen.enter(".echo back")
        screen.expect_line("back")


def test_the_terminal_is_restored_when_dsh_is_stopped_inside_one(dsh):
    with Screen(dsh, "-c", f"{ALPINE} | terminal") as screen:
        screen.expect("/ #")
        assert not screen.is_cooked
        screen.process.kill(signal.SIGTERM)
        assert screen.status() == 143
        assert screen.is_cooked


def test_a_commands_escape_codes_do_not_reach_the_screen(screen):
    screen.enter(rf"{ALPINE} | with-exec sh -c 'printf \\033[2J\\033]0\;x\\007seen\$\$\\n; sleep 600'")
    screen.expect("│ seen")
    assert b"\x1b[2J" not in screen.raw
    assert b"\x1b]0;" not in screen.raw


def test_prompt_mode(dsh, scripted_model):
    scripted_model.say("Hello there.")
    with Screen(dsh, env=scripted_model.environment) as screen:
        screen.enter(">")
        screen.expect("agent ❯")
        screen.enter("what's up")
        screen.expect_line("Hello there.")
        screen.enter("! .echo one-$((1+1))")
        screen.expect_line("one-2")
        screen.enter("!")
        screen.wait_until(lambda: screen.cursor_line == "project ❯")


def test_a_message_with_no_space_after_its_mark_is_no_redirection(dsh, scripted_model):
    notes = dsh.write("notes.md", "kept")
    scripted_model.say("It is fine.")
    with Screen(dsh, env=scripted_model.environment) as screen:
        screen.enter(">notes.md isn't right")
        screen.expect_line("It is fine.")
    assert scripted_model.requests[0]["messages"][-1]["content"].startswith("notes.md isn't right")
    assert notes.read_text() == "kept"


def test_a_failed_step_opens_a_terminal_in_what_it_left(dsh):
    with Screen(dsh, "-i", "-c", f"{ALPINE} | with-exec sh -c 'echo half-$((1+1)) > /f; exit 7'") as screen:
        screen.expect("/ #")
        screen.type("cat /f; exit\r")
        screen.expect_line("half-2")
        assert screen.status() == 7
