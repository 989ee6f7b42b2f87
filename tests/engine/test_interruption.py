"""Whenever and however dsh stops, nothing is left running, mounted or half-written."""

import os
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.engine.remote import Failure, descendants, is_running, wait_until
from tests.support.images import build_image, entry, tar_layer
from tests.support.loopback import Response, loopback_server


class Stall:
    """Holds the first request that reaches it, until the test has dealt with dsh."""

    def __init__(self):
        self.reached, self.released = threading.Event(), threading.Event()

    def wait(self):
        self.reached.set()
        self.released.wait(60)

    def answer(self, request):
        self.wait()
        return Response()


def stop_midway(dsh, script, stall, number, whole_family=False, env=None):
    with dsh.start("--network", "host", "-c", script, env=env) as process:
        wait_until(lambda: stall.reached.is_set() or process.poll() is not None)
        family = descendants(process.pid)
        assert family, process.stderr.read()
        if whole_family:
            os.kill(family[0], signal.SIGSTOP)  # so that the worker cannot tidy up
        process.send_signal(number)
        if whole_family:
            os.kill(family[0], signal.SIGKILL)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode in (-number, 128 + number)
    wait_until(lambda: not any(map(is_running, family)))
    stall.released.set()
    assert str(dsh.home) not in Path("/proc/mounts").read_text()
    assert bool(os.listdir(dsh.home / "store/scratch")) == whole_family


@pytest.mark.parametrize(
    ("user", "runtime", "number", "whole_family"),
    [
        ("invoker", "", signal.SIGINT, False),
        ("invoker", "runc", signal.SIGKILL, False),
        ("single", "", signal.SIGKILL, False),
        ("subordinate", "", signal.SIGKILL, True),
    ],
)
def test_stopping_during_a_command(make_dsh, user, runtime, number, whole_family):
    dsh, stall, env = make_dsh(user), Stall(), {"DSH_RUNTIME": runtime}
    with loopback_server(stall.answer) as server:
        command = f"setsid sleep 999 & echo one >> /f; chown 9 /f; wget -qO- {server.url}; echo two >> /f"
        script = f"container | from alpine | with-exec sh -c '{command}' | file /f | contents"
        stop_midway(dsh, script, stall, number, whole_family, env)
        assert dsh.output(script, "--network", "host", env=env) == "one\ntwo\n"
    assert os.listdir(dsh.home / "store/scratch") == []


@pytest.mark.parametrize(("number", "whole_family"), [(signal.SIGINT, False), (signal.SIGKILL, False), (9, True)])
def test_stopping_during_a_pull(dsh, number, whole_family):
    stall = Stall()
    image = build_image([tar_layer([entry("a", os.urandom(2**22)), entry("z", "whole\n")])])

    def pieces(blob):
        yield blob[: 2**21]
        if len(blob) > 2**21:
            wait_until(lambda: stall.released.is_set() or any(dsh.home.glob("store/scratch/*/*")))
            stall.wait()
        yield blob[2**21 :]

    def answer(request):
        if blob := image.blobs.get(request.path.rpartition("/")[2]):
            return Response(200, pieces(blob), {"Content-Length": str(len(blob))})
        return Response(200, image.manifest, {"Content-Type": image.media_type})

    with loopback_server(answer) as server:
        script = f"container | from {server.host}/slow | file /z | contents"
        stop_midway(dsh, script, stall, number, whole_family)
        assert os.listdir(dsh.home / "store/blobs") == os.listdir(dsh.home / "store/layers") == []
        assert dsh.output(script) == "whole\n"
    assert os.listdir(dsh.home / "store/scratch") == []


@pytest.mark.parametrize("victim", [0, 1], ids=["worker", "launcher"])
def test_a_lost_worker_or_launcher_fails_one_step_and_is_replaced(dsh, start, victim):
    engine, stall = start(dsh, network="host"), Stall()
    with loopback_server(stall.answer) as server, ThreadPoolExecutor() as pool:
        step = engine.image().sh(f"wget -qO- {server.url}; echo done")
        running = pool.submit(step.stdout)
        stall.reached.wait()
        family = descendants(engine.process.pid)
        os.kill(family[victim], signal.SIGKILL)
        with pytest.raises(Failure, match="stopped"):
            running.result()
        stall.released.set()
        assert step.stdout() == "done\n"
    wait_until(lambda: not any(map(is_running, family[1:])))


def test_large_output_streams_in_flat_memory(dsh, start):
    engine, size = start(dsh), 200 * 2**20
    assert engine.request("stream_size", engine.image().sh(f"head -c {size} /dev/zero").handle) == size
    for pid in (engine.process.pid, descendants(engine.process.pid)[0]):
        peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024
        assert peak < size / 2


def test_large_input_need_not_be_read(engine):
    text = "x" * 2**21
    assert engine.image().out("wc -c", stdin=text).strip() == str(len(text))
    assert engine.image().out("echo unread", stdin=text) == "unread\n"
