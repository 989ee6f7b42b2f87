"""Engines elsewhere: a worker behind a plain pipe, behind a real sshd, and in a real Docker or Podman."""

from __future__ import annotations

import gzip
import json
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.container_tools import Tool
from tests.support.git_servers import ssh_server
from tests.support.images import entry, read_layout, tar_layer
from tests.support.parts import part, program
from tests.support.registry import Registry

# The engine's own tests run through these too. With DSH_TEST_ENGINES=all, more of them do, through every kind.
ELSEWHERE = ("pipe", "ssh", "docker", "podman") if os.environ.get("DSH_TEST_ENGINES") == "all" else ("ssh",)


class Elsewhere(NamedTuple):
    url: str
    env: dict[str, str]

    @property
    def environment(self) -> dict[str, str]:
        return {**self.env, "DSH_ENGINE": self.url}


def _worker_program(folder: Path) -> Path:
    """It has a store of its own, and it says something first, as a login script might."""
    command = shlex.join(["env", "-C", "/", f"DSH_HOME={folder}/home", sys.executable, "-m", "dsh"])
    return Tool(folder / "dsh", f'echo Welcome; echo $$ > {folder}/pid; exec {command} "$@"').program


def behind_a_pipe(folder: Path) -> Elsewhere:
    ssh = Tool(folder / "bin/ssh", 'for last; do :; done; exec sh -c "$last"')
    return Elsewhere(f"ssh://here?dsh={_worker_program(folder)}", _path_with(ssh))


@contextmanager
def behind_sshd(folder: Path) -> Iterator[Elsewhere]:
    with ssh_server(folder) as server:
        (folder / "known").write_text(server.known_hosts + "\n")
        settings = f"IdentityFile {server.key}\nUserKnownHostsFile {folder}/known\nBatchMode yes\n"
        (folder / "ssh_config").write_text(settings)
        yield Elsewhere(f"{server.url}?config={folder}/ssh_config&dsh={_worker_program(folder)}", {})


def _worker_base(registry: Registry) -> str:
    """All of the engine's tests also need make and zstandard, which a Debian 12 machine with Python 3.11 lends."""
    if len(ELSEWHERE) == 1:
        return "debian:bookworm"
    import zstandard

    debian = read_layout(part("debian"))
    base = gzip.decompress(debian.blobs[json.loads(debian.manifest)["layers"][0]["digest"]])
    lent = [entry("usr/bin/make", Path(program("make")).read_bytes(), mode=0o755)]
    for file in Path(zstandard.__file__).parent.glob("*.*"):
        lent.append(entry(f"usr/lib/python3/dist-packages/zstandard/{file.name}", file.read_bytes()))
    registry.push_layers("library/worker-base", [base, tar_layer(lent)], compression="none")
    return "worker-base"


@contextmanager
def in_a_container(tool: Tool, registry: Registry) -> Iterator[Elsewhere]:
    """On the host's network, since the test registry is on its loopback."""
    try:
        yield Elsewhere(f"{tool.program.name}://?image={_worker_base(registry)}&network=host", _path_with(tool))
    finally:
        for container in tool.output("ps", "-aq", "--filter", "name=dsh-worker").split():
            tool("rm", "-f", container)


def _path_with(tool: Tool) -> dict[str, str]:
    return {"PATH": f"{tool.program.parent}:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
