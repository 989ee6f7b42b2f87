import os
import shutil
import zlib

import pytest

from tests.support.git_servers import Repository, http_git_server

ALPINE = "container | from alpine"
MADE = f"{ALPINE} | with-directory /s ./src | with-exec sh -c 'seq 30000 | tee /made; rm /etc/group; cat /s/small >&2'"
CHECK = f"""{MADE} | stdout; {MADE} | stderr; {MADE} | file /made | contents; {MADE} | file /s/large | contents
    {MADE} | with-exec --no-cache sh -c 'cat /made /s/large; ls /etc' | stdout"""
NUMBERS, LARGE = "".join(f"{number}\n" for number in range(1, 30001)), "large\n" * 20000
RIGHT = f"{NUMBERS}small{NUMBERS}{LARGE}{NUMBERS}{LARGE}hostname\nhosts\npasswd\nresolv.conf\n"


def flip(path):
    with path.open("r+b") as file:
        file.seek(100)
        file.write(b"?")


def layer(store):
    return next(store.folder.glob("layers/*/made")).parent


def output_blob(store):
    return next(path for path in store.folder.glob("blobs/*") if path.stat().st_size == len(NUMBERS))


DAMAGE = {
    "a flipped byte in a layer": lambda store: flip(layer(store) / "made"),
    "a lost whiteout": lambda store: (layer(store) / "etc/group").unlink(),
    "a stray file in a layer": lambda store: (layer(store) / "etc/stray").touch(),
    "a lost image layer": lambda store: shutil.rmtree(next(store.folder.glob("layers/*/bin")).parent),
    "a flipped byte in a blob": lambda store: flip(output_blob(store)),
    "a small blob": lambda store: store.sql("UPDATE blobs SET data = ? WHERE data = ?", b"SMALL", b"small"),
    "a listing": lambda store: store.sql("UPDATE trees SET entries = ? WHERE rowid % 2", zlib.compress(b"[]")),
    "a lost listing": lambda store: store.sql("DELETE FROM trees WHERE rowid = (SELECT max(rowid) FROM trees)"),
}


@pytest.fixture
def built(dsh, store):
    dsh.write("src/small", "small"), dsh.write("src/large", LARGE)
    assert dsh.output(CHECK) == RIGHT
    return store


def test_verify_finds_each_kind_of_damage_and_it_is_rebuilt(dsh, built):
    assert dsh("cache", "verify").stdout.endswith("No damage.\n")
    for kind, damage in DAMAGE.items():
        damage(built)
        found = dsh("cache", "verify")
        assert found.status == 1 and "will be made again" in found.stdout, kind
        assert dsh.output(CHECK) == RIGHT, kind
        assert built.report("verify")["problems"] == [], kind


def test_damage_that_a_look_up_can_see_is_rebuilt_at_once(dsh, built):
    for damage in (
        DAMAGE["a small blob"],
        lambda store: output_blob(store).write_text(""),
        lambda store: shutil.rmtree(layer(store)),
    ):
        built.report("prune", "1GB")  # of what the last repair replaced
        damage(built)
        result = dsh.run(f"{MADE} | stderr; {MADE} | stdout", "-q")
        assert result.stdout == f"small{NUMBERS}" and "The cache had damage" in result.stderr
    assert dsh.output(CHECK) == RIGHT


def test_a_damaged_file_is_not_given_out_and_the_next_run_rebuilds_it(dsh, built):
    flip(layer(built) / "made")
    failed = dsh.run(f"{MADE} | file /made | export out")
    assert "is damaged in the cache" in failed.stderr and not (dsh.folder / "out").exists()
    assert dsh.output(CHECK) == RIGHT


@pytest.mark.parametrize("user", ["invoker", "subordinate"])
def test_after_a_power_cut(make_dsh, store_of, user):
    """The index reached the disk, and the files' content did not. Only a command could see that."""
    dsh = make_dsh(user)
    script = (
        f"{ALPINE} | with-exec sh -c 'echo whole > /f; chown 7 /f; chmod 600 /f' | with-exec --no-cache cat /f | stdout"
    )
    assert dsh.output(script) == "whole\n"
    store = store_of(dsh)
    for restart in ("cut", "clean"):
        if restart == "cut":
            os.truncate(next(store.folder.glob("layers/*/f")), 0)
        store.sql("UPDATE settings SET value = '\"an earlier boot\"' WHERE name = 'sound in'")
        result = dsh.run(script, "-q")
        assert (result.stdout, "/f is damaged" in result.stderr) == ("whole\n", restart == "cut")


def test_a_pin_that_has_lost_files_is_named(dsh, store):
    pin = dsh.output("file a precious | pin").strip()
    store.sql("UPDATE blobs SET data = 'x'")
    assert f"pin {pin} has lost files" in dsh("cache", "verify").stdout


@pytest.mark.parametrize("folder", ["layers", "blobs", "volumes", "scratch"])
def test_a_folder_that_was_deleted_by_hand_comes_back(dsh, built, folder):
    shutil.rmtree(built.folder / folder)
    assert dsh.output(f"{CHECK}\n{ALPINE} | with-mounted-cache /c c | with-exec true | stdout") == RIGHT


@pytest.mark.parametrize("kind", ["commit", "blob", "HEAD"])
def test_a_repository_that_lost_a_file_is_fetched_again(dsh, store, tmp_path, kind):
    app = Repository(tmp_path / "app").commit({"README": "hello"})
    name = app.git("rev-parse", "HEAD:README" if kind == "blob" else "HEAD")

    def damage():
        os.truncate(next(store.folder.glob("git/*/HEAD" if kind == "HEAD" else f"git/*/objects/*/{name[2:]}")), 0)

    with http_git_server(tmp_path) as server:
        read = f"git {server.url}/app | head | tree {{}} | file README | contents"
        assert dsh.output(read.format("")) == "hello" and store.report("verify")["problems"] == []
        damage()
        assert dsh.output(read.format("--discard-git-dir")) == "hello"
        damage()
        assert "repository" in dsh("cache", "verify").stdout and not any(store.folder.glob("git/*"))
        assert dsh.output(read.format("--depth 0")) == "hello"
