"""Real git repositories, and git's own servers for them on loopback."""

from __future__ import annotations

import getpass
import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.loopback import Request, Response, Server, loopback_server
from tests.support.parts import program
from tests.support.processes import server_process

_IDENTITY = {f"GIT_{role}_{part}": "test" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
_ENVIRONMENT = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_ALLOW_PROTOCOL": "file", **_IDENTITY}


class Repository:
    def __init__(self, folder: Path, *options: str) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main", *options)

    def git(self, *arguments: str) -> str:
        command = ["git", "-c", "safe.directory=*", *arguments]
        done = subprocess.run(command, cwd=self.folder, env=_ENVIRONMENT, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, files: dict[str, str] | None = None) -> Repository:
        for name, text in (files or {}).items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", f"Write {', '.join(files or ())}")
        return self

    def link(self, path: str, url: str, commit: str) -> Repository:
        """Commit a submodule."""
        self.git("config", "-f", ".gitmodules", f"submodule.{path}.path", path)
        self.git("config", "-f", ".gitmodules", f"submodule.{path}.url", url)
        (self.folder / path).mkdir(parents=True)
        self.git("update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
        return self.commit()

    @property
    def head(self) -> str:
        return self.git("rev-parse", "HEAD")


@contextmanager
def http_git_server(root: Path, authorization: str = "") -> Iterator[Server]:
    """`git http-backend` for the repositories under `root`. Those named `private…` need that header."""

    def answer(request: Request) -> Response:
        if request.path.startswith("/private") and request.headers.get("Authorization") != authorization:
            return Response(401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        path, _, query = request.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": str(root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": request.method,
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
        }
        done = subprocess.run(
            ["git", "http-backend"], input=request.body, env=_ENVIRONMENT | variables, capture_output=True
        )
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return Response(int(headers.pop("Status", "200")[:3]), body, headers)

    with loopback_server(answer) as server:
        yield server


class SshServer(NamedTuple):
    url: str  # without a path
    known_hosts: str
    agent: Path  # holds the one key that the server accepts
    key: Path


@contextmanager
def ssh_server(folder: Path) -> Iterator[SshServer]:
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
    (folder / "config").write_text(settings + "StrictModes no\nPidFile none\nPasswordAuthentication no\n")
    command = [program("sshd"), "-D", "-e", "-f", folder / "config"]
    if os.geteuid() == 0:  # it then wants /run/sshd, which is made where only it can see
        script = 'mount -t tmpfs -o mode=755 scratch /run && mkdir /run/sshd && exec "$@"'
        command = ["unshare", "-m", "--propagation", "private", "sh", "-c", script, "sh", *command]
    log, agent = folder / "log", folder / "agent"
    with ExitStack() as running:
        running.enter_context(server_process(command, log, lambda: "listening" in log.read_text()))
        running.enter_context(server_process(["ssh-agent", "-D", "-a", agent], folder / "agent.log", agent.exists))
        subprocess.run(["ssh-add", "-q", folder / "user"], env=_ENVIRONMENT | {"SSH_AUTH_SOCK": str(agent)}, check=True)
        known_hosts = f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text().strip()}"
        yield SshServer(f"ssh://{getpass.getuser()}@127.0.0.1:{port}", known_hosts, agent, folder / "user")
