import os
import subprocess
import threading
import time

import pytest

from tests.support.loopback import Response, loopback_server
from tests.support.screen import Screen

ALPINE = "container | from alpine"
MB = 10**6


def filling(name, megabytes=2):
    return f"{ALPINE} | with-exec sh -c 'head -c {megabytes * MB} /dev/urandom > /{name}' | exit-code"


def test_all_is_shown_and_all_is_freed(dsh_as_each_user, store_of):
    dsh, store = dsh_as_each_user, store_of(dsh_as_each_user)
    dsh.write("src/large", os.urandom(MB)), dsh.write("src/small", "small")
    closed = (
        "for d in /d /c/d; do mkdir $d; head -c 1000000 /dev/urandom > $d/f; chown -R 7:7 $d; chmod 0 $d/f $d; done"
    )
    script = f"{ALPINE} | with-mounted-cache /c pip | with-directory /src ./src | with-exec sh -c '{closed}'"
    script += " | with-exec cat /src/small | stdout"
    time.sleep(2 * (dsh.user == "invoker"))  # until the files are old enough to be remembered
    assert dsh.output(script) == "small"
    report = store.report()
    sizes = {line["kind"]: line["bytes"] for line in report["contents"]}
    assert MB < sizes["volume"] < 1.1 * MB and 3 * MB < sizes["steps"] < 3.3 * MB and sizes["image"] > MB
    assert sum(sizes.values()) == report["bytes"] and ("host files" in sizes or dsh.user != "invoker")
    shown = dsh("cache").stdout
    assert f"volume pip of {dsh.folder}" in shown and "image alpine:latest@sha256:" in shown
    assert store.report("verify")["problems"] == []

    assert store.report("prune") == {"freed": report["bytes"], "bytes": 0, "spared": 0, "stuck": []}
    assert store.files() == [] and (store.folder / "index.db").stat().st_size < 200_000
    assert dsh.output(script) == "small"


def test_the_cap_is_kept_least_recently_used_first(dsh, store):
    dsh.output(f"{ALPINE} | sync")
    image = store.report()["bytes"]
    env = {"DSH_CACHE_MAX": str(cap := int((image + 8.5 * MB) / 0.8))}  # pruning leaves room for four
    names = [f"f{number}" for number in range((cap - image - 300_000) // (2 * MB))]
    for name in names:
        assert "Freed" not in dsh.run(filling(name), env=env).stderr
    assert not store.ran(filling(names[0]), env=env)
    assert "Freed" in dsh.run(filling("new"), env=env).stderr
    assert store.report()["bytes"] <= cap
    assert [store.ran(filling(name)) for name in ("new", names[0], names[-1], names[1])] == [False, False, False, True]


def test_a_lowered_cap_is_kept_at_once(dsh, store):
    dsh.output(filling("old", 10))
    assert store.report("prune", "1GB")["bytes"] > 12 * MB
    assert "Freed" in dsh.run(f"{ALPINE} | with-exec true | sync", env={"DSH_CACHE_MAX": "10MB"}).stderr
    assert store.report()["bytes"] < 10 * MB


def test_a_volume_counts_towards_the_cap_and_one_too_large_does_not_empty_the_cache(dsh, store):
    env = {"DSH_CACHE_MAX": "12MB"}
    grown = dsh.run(filling("c/f", 15).replace("with-exec", "with-mounted-cache /c big | with-exec"), env=env)
    assert "is pinned or in use" in grown.stderr and any(store.folder.glob("volumes/*/files/f"))
    dsh.output(filling("kept", 1))
    dsh.output(f"{ALPINE} | with-mounted-cache /c big | with-exec true | sync", env={"DSH_CACHE_MAX": "none"})
    assert store.report("prune", "12MB")["bytes"] < 12 * MB
    assert not any(store.folder.glob("volumes/*")) and not store.ran(filling("kept", 1))


def test_what_a_running_dsh_has_is_spared(dsh, store):
    reached, released = threading.Event(), threading.Event()
    dsh.write("src/f", "host"), dsh.output(filling("idle"))
    dsh.output(cached := f"{ALPINE} | with-exec sh -c 'echo cached > /f' | sync")
    with loopback_server(lambda request: reached.set() or (released.wait(60) and Response())) as server:
        script = f"""old=$({cached}); src=$(host | directory src | sync); text=$(file t text | sync)
            new=$({ALPINE} | with-mounted-cache /c v | with-exec sh -c 'echo new > /f; echo volume > /c/f' | sync)
            _echo gone > src/f
            {ALPINE} | with-exec sh -c 'wget -qO- {server.url}; ls /bin/wget' | stdout
            $new | with-directory /s $src | with-file /t $text | with-file /o $($old | file /f) |
                with-exec cat /f /o /c/f /s/f /t | stdout"""
        with dsh.start("--network", "host", "-c", script) as process:
            assert reached.wait(60)
            report = store.report("prune", "--all")
            released.set()
            output, errors = process.communicate()
    assert output == b"/bin/wget\nnew\ncached\nvolume\nhosttext", errors
    assert report["freed"] > 2 * MB and report["spared"] == report["bytes"] > 0
    assert store.report("prune")["bytes"] == 0


def test_a_pin_stays_while_its_file_names_it(dsh, store):
    made = f"x=$({ALPINE} | with-exec sh -c 'echo kept > /f' | terminal --keep --cmd true); .save x"

    with Screen(dsh, "-c", made) as screen:
        assert screen.status() == 0 and "pinned as a snapshot" in screen.text
    by_hand = dsh.output("file a by-hand | pin").strip()
    dsh.output(filling("other"), env={"DSH_CACHE_MAX": "0"})
    assert store.report("prune")["freed"] > 2 * MB
    assert f"pinned by {dsh.folder}/.denv.local" in dsh("cache").stdout
    assert dsh.output(f"pinned-file {by_hand} | contents") == "by-hand"
    store.report("prune", "--all")
    assert "no pinned snapshot" in dsh.run(f"pinned-file {by_hand} | contents").stderr
    assert dsh.output("$x | with-exec cat /f | stdout", "--pull", "never") == "kept\n"
    dsh.folder.rename(moved := dsh.root / "moved")
    assert store.report("prune", cwd=moved)["bytes"] > 0
    moved.rename(dsh.folder)
    dsh.write(".denv.local", "")
    assert store.report("prune")["bytes"] == 0


def test_a_recent_conversation_can_be_resumed(dsh, store, scripted_model):
    command = {"function": "with-exec", "args": ["sh", "-c", "head -c 9 /dev/urandom | base64 > /f"]}
    chain = ["container", {"function": "from", "args": "alpine"}, command]
    scripted_model.call("run", chain=chain, save_as="made").say("Done.")
    read, env = "$made | file /f | contents", scripted_model.environment
    made = dsh.output(f"> make it\n{read}", env=env).splitlines()[-1]
    assert store.report("prune")["spared"] > 0
    assert dsh.output(read, "--resume", env=env).strip() == made
    for log in dsh.home.glob("state/conversations/*/*"):
        os.utime(log, (0, time.time() - 31 * 86400))
    assert store.report("prune")["bytes"] == 0


def test_a_repository_is_named_and_freed(dsh, store, tmp_path):
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", "-C", tmp_path]
    (tmp_path / "README").write_text("hello")
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"], ["update-server-info"]):
        subprocess.run([*git, *words], check=True)

    def serve(request):
        path = tmp_path / request.path.partition("?")[0].lstrip("/")
        return Response(200, path.read_bytes()) if path.is_file() else Response(404)

    with loopback_server(serve) as server:
        script = f"git {server.url}/.git | head | tree | file README | contents"
        assert dsh.output(script) == "hello"
        assert f"repository {server.url}/.git" in dsh("cache").stdout
        assert store.report("prune")["bytes"] == 0 and store.files() == []
        assert dsh.output(script) == "hello"


FULL_DISK = """
mkdir "$DSH_HOME"; mount -t tmpfs -o size=48m,mode=777 scratch "$DSH_HOME"
"$@" -q -c "$FIRST" >/dev/null
head -c 100m /dev/zero > "$DSH_HOME/filler" 2>/dev/null || true
"$@" -q -c "$NEXT" 2>&1 || true
head -c 100m /dev/zero >> "$DSH_HOME/filler" 2>/dev/null || true
stat -f -c 'free blocks: %a' "$DSH_HOME"
"$@" cache prune
"$@" -q -c "$NEXT"
"""


@pytest.mark.parametrize("user", ["invoker", "subordinate"])
def test_pruning_a_full_disk(make_dsh, user):
    dsh = make_dsh(user)
    for number in range(1000):  # these go in the index, and deleting them takes room
        dsh.write(f"src/{number}", os.urandom(6000))
    first = f"{ALPINE} | with-directory /s ./src | with-exec chown 7 /s/1 | sync"
    env = dsh.env | {"FIRST": first, "NEXT": f"{ALPINE} | with-exec echo works | stdout", "DSH_CACHE_MAX": "none"}
    private = ["unshare", "--mount", "--propagation", "private", *["--map-auto", "--map-root-user"] * bool(os.getuid())]
    command = [*private, "sh", "-ec", FULL_DISK, "sh", *dsh.command()]
    done = subprocess.run(command, env=env, cwd=dsh.folder, capture_output=True, text=True)
    assert "dsh cache prune" in done.stdout and "free blocks: 0\nFreed" in done.stdout, done.stdout + done.stderr
    assert done.stdout.endswith("The cache holds 0 B.\nworks\n"), done.stderr


def test_mistakes(dsh):
    for words, message in (
        (["prnue"], "Did you mean `dsh cache prune`?"),
        (["prune", "lots"], "not a size"),
        (["prune", "5"], "Write 5GB or 5MB."),
        (["verify", "--all"], "Usage"),
    ):
        result = dsh("cache", *words)
        assert (result.status, message in result.stderr) == (2, True)
    assert "DSH_CACHE_MAX is `10 gigs`" in dsh.run(f"{ALPINE} | sync", env={"DSH_CACHE_MAX": "10 gigs"}).stderr
