"""Real programs on terminals in real containers."""

import os
import signal
import time
from pathlib import Path

import pytest

ALPINE = "container | from alpine"
DEBIAN = "container | from debian:bookworm"


def test_python_keeps_its_memory_between_questions(dsh_as_each_user):
    script = f"""
    t=$({DEBIAN} | spawn python3 -q)
    $t | ask 'x = 6 * 7'
    $t | ask 'print(x)'
    $t | ask 'import time; time.sleep(0.3); print("slow")'
    $t | ask $'def double(n):\\n    return 2 * n\\n\\ndouble(x)'
    """
    assert dsh_as_each_user.output(script) == "42\nslow\n84\n"


def test_ctrl_c_interrupts_the_program_and_not_the_terminal(answers):
    results = answers(f"""
    t=$({DEBIAN} | spawn python3 -q)
    ready=$($t | ask 'import time')
    $t | ask 'time.sleep(600)' --timeout 0.3
    $t | status
    $t | keys ctrl-c | wait --input
    $t | ask '1 + 1'
    """)
    assert results[:2] == ["[timed out after 0.3 s; it is still running]\n", "running"]
    assert "KeyboardInterrupt" in results[2]
    assert results[3] == "2\n"


def test_pdb_shows_the_values_at_a_crash(answers):
    crash, values, end = answers(f"""
    t=$({DEBIAN} | with-new-file /m.py $'def f(n):\\n    return 1 / n\\nf(0)\\n' | spawn python3 -m pdb /m.py)
    $t | ask continue
    $t | ask 'p n'
    $t | close | status
    """)
    assert "ZeroDivisionError" in crash
    assert (values, end) == ("0\n", "exited")


def test_vi_edits_a_file_on_the_alternate_screen(answers):
    editing, saved = answers(f"""
    t=$({ALPINE} | with-new-file /note $'one\\nthree\\n' | spawn --rows 6 --cols 40 vi /note)
    seen=$($t | wait)
    seen=$($t | keys down | wait)
    seen=$($t | send Otwo | wait)
    seen=$($t | keys escape | wait --quiet 0.5)
    $t | screen
    seen=$($t | send-line :wq | wait --exit)
    $t | snapshot | file /note | contents
    """)
    assert editing.splitlines()[:4] == ["one", "two", "three", "~"]
    assert saved == "one\ntwo\nthree\n"


def test_top_counts_as_waiting_and_quits_on_a_key(answers):
    screen, code = answers(f"""
    t=$({ALPINE} | spawn top)
    seen=$($t | wait --pattern COMMAND)
    seen=$($t | wait --input)
    $t | screen
    seen=$($t | keys q | wait --exit)
    $t | exit-code
    """)
    assert screen.startswith("Mem:")
    assert code == 0


def test_a_question_is_noticed_and_answered(answers):
    assert answers(f"""
    t=$({ALPINE} | spawn sh -c 'sleep 0.2; printf "Go on? [y/n] "; read reply; echo "got $reply"; exit 3')
    $t | wait
    $t | status
    $t | ask y
    $t | exit-code
    """) == ["Go on? [y/n] ", "waiting-for-input", "got y\n[exited with status 3]\n", 3]


def test_a_password_is_not_echoed(answers):
    assert answers(f"""
    t=$({DEBIAN} | spawn python3 -c 'import getpass; print(len(getpass.getpass()))')
    $t | wait
    $t | ask hunter2
    $t | screen
    """) == ["Password: ", "7\n", "Password:\n7"]


@pytest.mark.parametrize("program", ["sleep 600", "sh -c 'sleep 600 | cat'", "nc -l -p 4000 -e true"])
def test_a_quiet_program_is_not_taken_for_a_question_and_a_timeout_does_not_kill(answers, program):
    script = f"t=$({ALPINE} | spawn -- {program}); $t | wait --timeout 0.5; $t | status"
    assert answers(script, "--network", "none") == ["[timed out after 0.5 s; it is still running]\n", "running"]


def test_a_wait_sees_what_has_already_happened(answers):
    assert answers(f"""
    t=$({ALPINE} | spawn echo ready)
    seen=$($t | output | wait)
    $t | wait --pattern ready --timeout 20
    $t | wait --pattern never --timeout 20
    """) == ["ready\n", "[exited with status 0 before the pattern matched]\n"]


def test_redraws_collapse_and_wide_characters_take_two_cells(answers):
    assert answers(f"""
    {ALPINE} | spawn printf '\\033[31m10%%\\r50%%\\r100%%\\033[0m\\n' | wait --exit
    t=$({ALPINE} | spawn printf '日本語\\033[1;5HX ')
    seen=$($t | wait --exit)
    $t | screen
    """) == ["100%\n", "日本X"]


def test_arrows_follow_the_cursor_mode_and_queries_are_answered(answers):
    normal, application, position = answers(f"""
    press() {{
      t=$({ALPINE} | spawn sh -c "stty raw -echo; printf '$1'; head -c $2 | tr '\\033' E")
      if [[ -n $3 ]]; then seen=$($t | wait); seen=$($t | keys $3); fi
      $t | wait --exit
    }}
    press '' 3 up
    press '\\033[?1h' 3 up
    press '\\033[3;7H\\033[6n' 6 ''
    """)
    assert (normal, application, position.strip()) == ("E[A", "EOA", "E[3;7R")


def test_busybox_reads_a_whole_line_wherever_its_prompt_ends(answers):
    script = f"""
    t=$({ALPINE} | spawn sh)
    for prompt in '' . .. ... .... ..... ...... .......; do
      cleared=$($t | ask "PS1=$prompt; clear")
      $t | ask 'echo nothing is dropped'
    done
    """
    assert "".join(answers(script)) == "nothing is dropped\n" * 8


def test_it_has_the_containers_mounts_and_secrets_masked(answers):
    script = f"""
    t=$({ALPINE} | with-mounted-directory /m $(directory | with-new-file f mounted) |
      with-secret-variable TOKEN env://TOKEN | spawn sh)
    $t | ask 'cat /m/f; echo " ${{#TOKEN}} $TOKEN"'
    """
    assert answers(script, env={"TOKEN": "tok-5f2a9c0e71"}) == ["mounted 14 ***\n"]


def test_two_spawns_are_two_programs_and_a_snapshot_is_of_its_moment(answers):
    assert answers(f"""
    a=$({ALPINE} | spawn sh); b=$({ALPINE} | spawn sh)
    seen=$($a | ask 'n=1; echo first > /f')
    early=$($a | snapshot)
    seen=$($a | ask 'echo second > /f')
    $b | ask 'echo "[$n]"'
    $early | with-exec cat /f | stdout
    $a | snapshot | file /f | contents
    """) == ["[]\n", "first\n", "second\n"]


def test_a_flood_costs_bounded_memory_and_gives_short_results(dsh):
    script = f"""
    t=$({ALPINE} | with-exec sh -c 'yes abcdefghijklmnopqrstuvwxyz | head -c 120000000; echo; echo END' | stream)
    $t | wait --timeout 150
    $t | tail 1
    $t | grep abc
    $t | read
    {ALPINE} | spawn sh -c 'yes | head -c 1000000' | wait --exit --timeout 150
    """
    printed, peak = dsh.measured("--json", "-q", "-c", script)
    results = printed.splitlines()
    assert (len(results), results[1]) == (5, '"END\\n"')
    assert max(map(len, results)) < 14_000
    assert peak < 100 << 20


def test_a_stream_is_read_while_its_command_runs(answers):
    assert answers(f"""
    step=$({ALPINE} | with-exec sh -c 'echo one; echo oops >&2; echo two; sleep 600')
    s=$($step | stream)
    $s | wait --pattern 'two\\n'
    $s | size
    $s | read --offset 4
    $s | grep ^o
    $s | as-file | contents
    $step | stream --stderr | wait --pattern 'oops\\n'
    """) == ["one\ntwo\n", 8, "two\n", "one\n", "one\ntwo\n", "oops\n"]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("spawn nosuch | wait --exit", "nosuch"),
        ("spawn cat | keys entre", "Did you mean `enter`?"),
        ("spawn cat | wait --pattern '('", "regular expression"),
        ("spawn cat | exit-code", "has not exited"),
        ("spawn cat | close | send x", "has exited"),
        ("spawn cat | resize 0 80", "rows"),
        ("spawn cat | signal NOPE", "no signal"),
        ("spawn cat | attach", "needs a terminal"),
    ],
)
def test_mistakes_are_named(dsh, script, message):
    result = dsh.run(f"{ALPINE} | {script}", "-q")
    assert message in result.stdout + result.stderr
    assert "Traceback" not in result.stderr


def processes_marked(mark):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if path.read_bytes() == f"sleep\0{mark}\0".encode():
                found.append(path)
        except OSError:
            pass
    return found


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("ending", [None, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_the_shell(dsh, ending):
    mark = 10**8 + int.from_bytes(os.urandom(3))
    script = f"""
    t=$({ALPINE} | spawn sh -c 'trap "" HUP TERM; setsid sleep {mark} & sleep {mark}')
    s=$({ALPINE} | with-exec sleep {mark} | stream)
    _read line
    """
    with dsh.start("-q", "-c", script, stdin=-1) as process:
        wait_until(lambda: len(processes_marked(mark)) == 3)
        if ending:
            process.send_signal(ending)
            process.wait()
        else:
            process.communicate(b"done\n")
    wait_until(lambda: not processes_marked(mark))


def test_the_screen_shows_what_was_just_typed(answers):
    assert answers(f"t=$({ALPINE} | spawn cat); a=$($t | wait); $t | send-line hello | screen") == ["hello\nhello"]


def test_a_block_that_ends_at_the_first_prompt_answers_without_it(answers):
    assert answers(f"{DEBIAN} | spawn python3 -q | ask $'for n in 1, 2:\\n    n\\n'") == ["1\n2\n"]


def test_escape_arrives_apart_from_the_next_key_and_keys_have_their_usual_spellings(answers):
    program = "import os, tty; tty.setraw(0); print([os.read(0, 99) for _ in range(3)])"
    (printed,) = answers(f"""
    t=$({DEBIAN} | spawn python3 -c '{program}'); ready=$($t | wait --input)
    $t | keys a escape Esc C-c Ctrl+D ^E M-x ^ + | wait --exit
    """)
    assert printed.strip() == str([b"a\x1b", b"\x1b", b"\x03\x04\x05\x1bx^+"])
