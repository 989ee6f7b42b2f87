"""podman, buildah, skopeo and dockerd, each with scratch storage and in namespaces of its own.

with private_podman(folder) as podman:
    podman.output("run", "--rm", address, "cat", "/etc/passwd")

Each tool's `program` is a script that can stand for it on a PATH, or in DSH_IMAGE_TOOL.
"""

from __future__ import annotations

import os
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tests.support.parts import part, program

_AS_ROOT = [] if os.geteuid() == 0 else ["sudo"]
_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_PRIVATE = ["unshare", "--mount", "--propagation", "private"]
# These tools keep state under /run, /var/lib and /dev/shm whatever they are told, so those are scratch folders too.
_HIDE_STATE = 'for name in run var/lib dev/shm; do mkdir -p "$1/$name"; mount -n --bind "$1/$name" "/$name"; done'
# Given a cgroup file system, runc makes folders in the machine's hierarchy. The daemon needs one; these two do not.
_HIDE_CGROUPS = "umount -n -l /sys/fs/cgroup"

_CONTAINERS_CONF = """
[containers]
netns = "host"
cgroups = "disabled"
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
log_driver = "k8s-file"
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
runtime = "crun"
"""


class Tool:
    def __init__(self, script: Path, text: str) -> None:
        self.program = script
        script.parent.mkdir(parents=True, exist_ok=True)
        script.write_text(f"#!/bin/sh\n{text}\n")
        script.chmod(0o755)

    def __call__(self, *arguments: str | Path, **options: Any) -> subprocess.CompletedProcess[str]:
        options = {"stdin": subprocess.DEVNULL, "timeout": 150, **options}
        return subprocess.run([self.program, *arguments], capture_output=True, text=True, **options)

    def output(self, *arguments: str | Path, **options: Any) -> str:
        """What a command that must succeed prints."""
        done = self(*arguments, **options)
        assert done.returncode == 0, f"{self.program.name} ended with status {done.returncode}:\n{done.stderr}"
        return done.stdout


def _remove(folder: Path) -> None:
    subprocess.run([*_AS_ROOT, "rm", "-rf", "--one-file-system", folder], check=True)


@contextmanager
def _daemonless(executable: Path, folder: Path, mirror: str) -> Iterator[Tool]:
    name = executable.name
    state = folder / f"{name}-state"
    state.mkdir(parents=True)
    registries = (
        'unqualified-search-registries = ["docker.io"]\n[[registry]]\nlocation = "127.0.0.1"\ninsecure = true\n'
    )
    # Without a mirror, a short name is refused rather than looked for on the internet.
    hub = (
        f'location = "{mirror.partition("://")[2]}"\ninsecure = true'
        if mirror
        else 'location = "docker.io"\nblocked = true'
    )
    (state / "registries.conf").write_text(f'{registries}[[registry]]\nprefix = "docker.io"\n{hub}\n')
    (state / "containers.conf").write_text(_CONTAINERS_CONF)
    settings = [
        f"PATH={executable.parent}:{_PATH}",
        f"HOME={state}",
        f"TMPDIR={state}",
        f"CONTAINERS_CONF={state}/containers.conf",
        f"CONTAINERS_REGISTRIES_CONF={state}/registries.conf",
        "BUILDAH_ISOLATION=chroot",
    ]
    steps = f'{_HIDE_STATE}; {_HIDE_CGROUPS}; mount -n -t tmpfs none /sys/fs/cgroup; shift; exec "$@"'
    command = [*_AS_ROOT, "env", "-i", *settings, *_PRIVATE, "sh", "-ec", steps, "sh", str(state), str(executable)]
    command += [] if name == "skopeo" else ["--storage-driver", "overlay"]
    try:
        yield Tool(folder / "bin" / name, f'exec {shlex.join(command)} "$@"')
    finally:
        _remove(state)


@contextmanager
def private_podman(folder: Path, mirror: str = "") -> Iterator[Tool]:
    """It trusts registries on loopback. `mirror`, a URL, stands in for docker.io."""
    with _daemonless(Path(program("podman")), folder, mirror) as tool:
        yield tool


@contextmanager
def private_buildah(folder: Path, mirror: str = "") -> Iterator[Tool]:
    with _daemonless(part("buildah") / "bin/buildah", folder, mirror) as tool:
        yield tool


@contextmanager
def private_skopeo(folder: Path) -> Iterator[Tool]:
    with _daemonless(Path(program("skopeo")), folder, "") as tool:
        yield tool


# The daemon is the first process of its PID namespace, so that all it started ends with it. Its cgroups are folders
# under one parent, removed at the end.
_DAEMON = f"""
{_HIDE_STATE}
mkdir -p "$1/etc/upper" "$1/etc/work"
mount -n -t overlay none -o "lowerdir=/etc,upperdir=$1/etc/upper,workdir=$1/etc/work" /etc
mount -n -t tmpfs none /opt
shift
exec "$@"
"""


@contextmanager
def private_docker(folder: Path, mirror: str = "") -> Iterator[Tool]:
    """A daemon of its own, with BuildKit. Give `run` and `build` the flag `--network host` or `none`."""
    root, state = part("docker"), folder / "docker-state"
    state.mkdir(parents=True)
    (state / "daemon.json").write_text("{}")
    parent = f"/dsh-tests-{os.urandom(4).hex()}"
    path = f"PATH={root}/usr/bin:{root}/usr/sbin:{_PATH}"
    with tempfile.TemporaryDirectory(prefix="docker-") as short:  # a socket's path has 107 bytes at most
        socket = f"unix://{short}/socket"
        daemon = [root / "usr/sbin/dockerd", "--host", socket, "--group", str(os.getegid())]
        daemon += ["--config-file", state / "daemon.json", "--cgroup-parent", parent, "--exec-opt"]
        daemon += ["native.cgroupdriver=cgroupfs", "--bridge=none", "--iptables=false", "--ip-forward=false"]
        daemon += ["--ip-masq=false", *(["--registry-mirror", mirror] if mirror else [])]
        private = [*_PRIVATE, "--pid", "--fork", "--mount-proc", "--kill-child"]
        command = [*_AS_ROOT, "setpriv", "--pdeathsig", "KILL", "env", "-i", path, *private]
        client = ["env", f"DOCKER_CONFIG={short}", "DOCKER_BUILDKIT=1", f"{root}/usr/bin/docker", "--host", socket]
        tool = Tool(folder / "bin/docker", f'exec {shlex.join(client)} "$@"')
        with (folder / "dockerd.log").open("wb") as log:
            process = subprocess.Popen(
                [*command, "sh", "-ec", _DAEMON, "sh", state, *daemon], stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        try:
            deadline = time.monotonic() + 60
            while tool("version").returncode:
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"dockerd did not start:\n{(folder / 'dockerd.log').read_text()[-3000:]}")
                time.sleep(0.05)
            yield tool
        finally:
            if process.poll() is None:
                _kill_daemon(process.pid)
            process.wait()
            _remove_cgroups(parent)
            _remove(state)


def _kill_daemon(pid: int) -> None:
    """Its ancestors end only when all that it started has."""
    with suppress(OSError, IndexError):
        while Path(f"/proc/{pid}/comm").read_text() != "dockerd\n":
            pid = int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0])
    subprocess.run([*_AS_ROOT, "sh", "-c", f"kill -KILL {pid}"], capture_output=True)


def _remove_cgroups(parent: str) -> None:
    made = [*Path("/sys/fs/cgroup").glob(f"*{parent}"), *Path("/sys/fs/cgroup").glob(parent[1:])]
    if made:
        subprocess.run([*_AS_ROOT, "find", *made, "-depth", "-type", "d", "-delete"], capture_output=True)
