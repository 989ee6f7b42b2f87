"""Attaching, Ctrl-Z and `.jobs`, at the real prompt."""

from tests.support.screen import Screen

ALPINE = "container | from alpine"
DETACH = "\x1d"


def test_a_terminal_is_taken_over_and_given_back(dsh):
    with Screen(dsh) as screen:
        screen.enter(f"t=$({ALPINE} | spawn sh); $t | ask 'n=6'")
        screen.enter("$t | attach")
        screen.wait_until(lambda: screen.cursor_line == "/ #")
        screen.type("n=$((n * 7)); stty size\r")
        screen.expect_line("40 100")
        screen.type(DETACH)
        screen.expect("`sh` goes on")
        screen.enter("$t | ask 'echo \"n is $n\"; stty size'")
        screen.expect_line("n is 42")
        screen.expect_line("24 80")
        screen.enter(".jobs")
        screen.expect_line("[t1] waiting-for-input sh  ($t)")
        screen.enter("$t")
        screen.expect("t1  sh  waiting for input")
        screen.enter("fg")
        screen.expect("find-terminal NUMBER")


def test_a_watcher_sees_output_and_types_nothing(dsh):
    with Screen(dsh) as screen:
        screen.enter(f"t=$({ALPINE} | spawn sh -c 'sleep 1; echo $((6 * 7)); read line; echo \"got $line\"')")
        screen.enter("$t | attach --watch")
        screen.expect_line("42")
        screen.type("watcher\r\x03")
        screen.enter("$t | ask owner")
        screen.expect_line("got owner")


def test_ctrl_z_turns_a_command_into_a_handle(dsh):
    with Screen(dsh) as screen:
        screen.enter(f"{ALPINE} | with-exec sh -c 'echo $((6 * 7)) | tee /f; sleep 600' | stdout")
        screen.expect("│ 42")
        screen.type("\x1a")
        screen.expect("goes on as $_")
        screen.enter(".trace")
        screen.expect("→ with-exec")
        assert "1 handed over" in screen.text and "✘" not in screen.text
        screen.enter('t=$_; .echo "[$($t | status)] [$($t | read)] [$($t | snapshot | file /f | contents)]"')
        screen.expect_line("[running] [42] [42]")
        screen.enter(".echo [$($t | close | exit-code)]")
        screen.expect_line("[137]")


def test_keep_returns_what_was_changed(dsh):
    with Screen(dsh) as screen:
        screen.enter(f"c=$({ALPINE} | terminal --keep)")
        screen.wait_until(lambda: screen.cursor_line == "/ #")
        screen.type("echo $((6 * 7)) > /f; exit\r")
        screen.enter('.echo "[$($c | file /f | contents)]"')
        screen.expect_line("[42]")


def test_a_streamed_step_is_not_shown_as_cancelled(dsh):
    progress = dsh.run(f"{ALPINE} | with-exec sleep 600 | stream | size", "--progress", "plain").stderr
    assert "handed over" in progress and "cancelled" not in progress
