"""Caps on memory, processes and time: by cgroup as root, and by rlimit as an ordinary user."""

from pathlib import Path

import pytest

DEBIAN = "container | from debian:bookworm"
FORKS = """python3 -c '
import os, time
made = 0
try:
    while made < 200:
        os.fork() or time.sleep(60)
        made += 1
except OSError:
    pass
print(made)'"""


@pytest.mark.parametrize("user", ["invoker", "single"])
def test_memory_and_processes(make_dsh, user):
    dsh, grab = make_dsh(user), """python3 -c 'print(len(b"x" * (200 << 20)))' | stdout"""
    assert dsh.output(f"{DEBIAN} | with-exec --memory 400m {grab}") == "209715200\n"
    result = dsh.run(f"{DEBIAN} | with-exec --memory 64m {grab}")
    assert "capped at 64 MiB" in result.stderr or "MemoryError" in result.stderr
    assert 19 <= int(dsh.output(f"{DEBIAN} | with-exec --pids 20 {FORKS} | stdout")) < 40


def test_a_timeout_kills_and_is_not_cached(dsh):
    step = "container | from alpine | with-exec --timeout 0.3 {} sh -c 'cat /proc/sys/kernel/random/uuid; sleep 60'"
    result = dsh.run(step.format(""))
    assert (result.status, "was stopped after 0.3 s" in result.stderr) == (124, True)
    assert len({dsh.output(f"{step.format('--expect ANY')} | stdout") for _ in range(2)}) == 2
    assert dsh.output("container | from alpine | with-exec --timeout 1m echo --timeout | stdout") == "--timeout\n"


def test_the_agents_containers_have_a_process_cap(dsh, scripted_model):
    code = "import threading as t, time\nt.stack_size(65536)\nfor _ in range(5000): t.Thread(target=time.sleep, args=(60,), daemon=True).start()"  # noqa: E501
    scripted_model.call("run", on="c", chain=[{"function": "with-exec", "args": ["python3", "-c", code]}]).say("Oh.")
    dsh.output(f"c=$({DEBIAN})\n> go", env=scripted_model.environment)
    assert "can't start new thread" in scripted_model.tool_results[0]


def test_a_killed_runs_cgroup_is_swept(dsh):
    def groups():
        return {path for path in Path("/sys/fs/cgroup").glob("pids/**/dsh-cap-*/pids.max") if holds(path)}

    def holds(path):
        try:
            return path.read_text() == "4322\n"
        except OSError:
            return False

    script = "container | from alpine | with-exec --pids 4321 sh -c 'echo up; sleep 60' | stream | follow"
    with dsh.start("-q", "-c", script) as process:
        assert process.stdout.readline() == b"up\n"
        process.kill()
        process.stderr.read()  # until its worker has gone too
    dsh.output("container | from alpine | with-exec --pids 10 true")
    assert groups() == set()


@pytest.mark.parametrize("flag", ["--memory lots", "--memory 512", "--pids 0", "--timeout soon", "--timeout 0"])
def test_a_bad_cap_is_named(dsh, flag):
    assert flag.split()[0] in dsh.run(f"container | with-exec {flag} true", "-q").stderr.splitlines()[0]
