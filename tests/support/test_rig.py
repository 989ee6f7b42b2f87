"""Other tests prove little unless the rig is what it claims to be."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.parts import program


def run_as_user(dsh, *command):
    return subprocess.run(dsh.as_user(*command), cwd=dsh.folder, env=dsh.env, capture_output=True, text=True)


@pytest.mark.parametrize("name", ["alpine:latest", "busybox:latest", "debian:bookworm"])
def test_another_client_reads_the_standard_images(registry, name):
    command = [program("skopeo"), "inspect", "--config", "--tls-verify=false"]
    config = json.loads(subprocess.check_output([*command, f"docker://{registry.host}/library/{name}"]))
    assert config["config"]["Cmd"] in (["sh"], ["bash"])


@pytest.mark.parametrize("user", ["subordinate", "single"])
def test_an_ordinary_user_reaches_the_checkout_and_owns_the_project(make_dsh, user):
    accounts = [Path("/etc", name) for name in ("passwd", "group", "subuid", "subgid")]
    before = [path.read_text() for path in accounts]
    dsh = make_dsh(user)
    note = dsh.write("note", "")
    script = f"import dsh, os; assert os.getuid(); open({str(note)!r}, 'w').write('mine')"
    assert run_as_user(dsh, sys.executable, "-c", script).stderr == ""
    assert note.read_text() == "mine"
    assert [path.read_text() for path in accounts] == before


@pytest.mark.parametrize(("user", "ranges"), [("subordinate", 2), ("single", 0)])
def test_only_one_ordinary_user_can_map_subordinate_ids(make_dsh, user, ranges):
    mapped = run_as_user(make_dsh(user), "unshare", "--map-root-user", "--map-auto", "cat", "/proc/self/uid_map")
    assert len(mapped.stdout.splitlines()) == ranges, mapped.stderr
