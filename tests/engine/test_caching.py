"""A step that prints a random number shows whether it ran again."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.engine.remote import Failure, descendants
from tests.support.loopback import Response, loopback_server

RANDOM = "cat /proc/sys/kernel/random/uuid"


def test_steps_are_cached_by_content_across_processes(dsh, start):
    def run(**settings):
        engine = start(dsh, **settings)
        folder = engine.top.host().directory(path="src")
        one = engine.image().with_file(path="/a", source=folder.file(path="a")).out(RANDOM)
        whole = engine.image().with_directory(path="/src", source=folder).out(RANDOM)
        return one, whole, bool(descendants(engine.process.pid))

    used, other = dsh.write("src/a", "a"), dsh.write("src/b", "b")
    one, whole, started_worker = run()
    assert started_worker
    os.utime(used, (1, 1))
    assert run() == (one, whole, False)
    other.write_text("c")
    assert (again := run())[0] == one and again[1] != whole
    used.chmod(0o755)
    assert (one_executable := run()[0]) != one
    assert (fresh := run(no_cache=True)[0]) != one_executable
    assert run()[0] == fresh
    assert run(network="none")[0] != fresh


def test_different_steps_with_one_result_share_what_follows(engine):
    assert engine.image().sh("echo same > /f").out(RANDOM) == engine.image().sh("echo same >> /f").out(RANDOM)


def test_no_cache_runs_each_time_it_is_written_and_once_for_its_value(engine):
    first, second = (engine.image().sh(RANDOM, no_cache=True) for _ in range(2))
    assert first.stdout() == first.stdout() != second.stdout()


def test_failures_and_killed_commands_are_not_cached(engine, start):
    messages = set()
    for each in (engine, engine, start(engine.dsh)):
        with pytest.raises(Failure, match="status 3") as failure:
            each.image().out(f"{RANDOM}; exit 3")
        messages.add(str(failure.value))
    assert len(messages) == 3
    killed = [each.image().out(f"{RANDOM}; kill -9 $$", expect="ANY") for each in (engine, start(engine.dsh))]
    assert killed[0] != killed[1]


def test_processes_that_need_one_step_run_it_once(dsh, start):
    with loopback_server(lambda _: Response()) as server, ThreadPoolExecutor() as pool:
        script = f"wget -qO- {server.url}; sleep 0.3; {RANDOM}"
        outputs = set(
            pool.map(lambda engine: engine.image().out(script), [start(dsh, network="host") for _ in range(3)])
        )
    assert len(outputs) == len(server.requests) == 1


def test_jobs_that_need_one_step_run_it_once(homes, start):
    engine = start(homes["invoker"], network="host")
    with loopback_server(lambda _: Response()) as server:
        outputs = engine.request("stdout_in_threads", engine.image().handle, f"wget -qO- {server.url}; {RANDOM}", 4)
    assert len(set(outputs)) == len(server.requests) == 1


def test_make_sees_a_new_file_as_newer(engine):
    built = engine.top.host().container().with_workdir(path="/w")
    built = built.with_new_file(path="Makefile", contents="out: in\n\t@cp in out; echo built\n")
    for text in ("one", "two", "one"):
        built = built.with_new_file(path="in", contents=text).sh("make; cat out")
        assert built.stdout() == f"built\n{text}"


@pytest.mark.parametrize(
    ("sharing", "together", "shared"), [("SHARED", True, True), ("PRIVATE", True, False), ("LOCKED", False, True)]
)
def test_cache_volume_sharing(homes, start, sharing, together, shared):
    first_inside, second_inside = threading.Event(), threading.Event()
    overlapped = []

    def answer(request):
        if request.path == "/first":
            first_inside.set()
            overlapped.append(second_inside.wait(60 if together else 0.5))
        else:
            second_inside.set()
        return Response()

    def use(each, name):
        mounted = each.image().with_mounted_cache(path="/c", cache=each.top.cache_volume(key=sharing), sharing=sharing)
        return mounted.out(f"touch /c/{name}; wget -qO- {server.url}/{name}; ls /c").split()

    engine, other = (start(homes["invoker"], network="host") for _ in range(2))
    other.image().out(RANDOM, no_cache=True)
    with loopback_server(answer) as server, ThreadPoolExecutor() as pool:
        first = pool.submit(use, engine, "first")
        first_inside.wait()
        assert use(other, "second") == (["first", "second"] if shared else ["second"])
        assert "first" in first.result()
    assert overlapped == [together]


def test_a_locked_volume_can_be_mounted_twice(engine):
    volume = engine.top.cache_volume(key="twice")
    mounted = engine.image().with_mounted_cache(path="/a", cache=volume)
    mounted = mounted.with_mounted_cache(path="/b", cache=volume, sharing="LOCKED")
    assert mounted.out("echo hi > /a/f; cat /b/f") == "hi\n"
