"""The real dsh command, run as a user would run it."""

from __future__ import annotations

import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tests.support import ordinary_user

# Who runs dsh: whoever runs the tests, an ordinary user with subordinate ids, and one with a single id.
USERS = ("invoker", "subordinate", "single")
_PEAK = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss, file=sys.stderr)
sys.exit(status != 0)
"""


class Result(NamedTuple):
    stdout: str
    stderr: str
    status: int


class Dsh:
    """Runs dsh in `folder`, with its state in `home` and nothing but `env` in its environment.

    dsh("-c", "container | from alpine").status
    dsh.run("container | from nowhere", "--pull", "never").stderr
    dsh.output(".echo $GREETING", env={"GREETING": "hi"})
    """

    def __init__(self, root: Path, mirror: str, user: str = "invoker") -> None:
        self.user = user
        self.root = root
        self.folder = root / "project"
        self.home = root / "dsh-home"
        self.folder.mkdir()
        (root / "home").mkdir()
        self.env = {
            "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "LANG": "C.UTF-8",
            "HOME": str(root / "home"),
            "DSH_HOME": str(self.home),
            "DSH_REGISTRY_MIRROR": mirror,
            "DSH_IMAGE_TOOL": "a-private-tool",  # never this machine's own Docker or Podman
        }

    def __call__(
        self,
        *arguments: str | Path,
        stdin: str = "",
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        timeout: float = 150,
    ) -> Result:
        with self.start(*arguments, env=env, cwd=cwd or self.folder, stdin=subprocess.PIPE) as process:
            try:
                streams = process.communicate(stdin.encode(errors="surrogateescape"), timeout)
            finally:
                process.kill()
        # Decoded here because text mode would rewrite line ends.
        stdout, stderr = (stream.decode(errors="surrogateescape") for stream in streams)
        return Result(stdout, stderr, process.returncode)

    def run(self, script: str, *options: str, **keywords: Any) -> Result:
        return self(*options, "-c", script, **keywords)

    def output(self, script: str, *options: str, **keywords: Any) -> str:
        """What a script that must succeed prints."""
        result = self.run(script, *options, **keywords)
        assert result.status == 0, f"dsh ended with status {result.status}:\n{result.stderr}"
        return result.stdout

    def start(
        self, *arguments: str | Path, env: Mapping[str, str] | None = None, **options: Any
    ) -> subprocess.Popen[bytes]:
        """dsh in the background, for tests of signals. The process id is dsh's own, whoever the user is."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {"cwd": self.folder, **pipes, **options}
        return subprocess.Popen(self.command(*arguments), env={**self.env, **(env or {})}, **options)

    def measured(self, *arguments: str | Path) -> tuple[str, int]:
        """What a run that must succeed prints, and the most bytes that any of its processes had resident."""
        # A child starts with its parent's peak, so a small process stands between.
        command = [sys.executable, "-S", "-c", _PEAK, *self.command(*arguments)]
        done = subprocess.run(command, env=self.env, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout, int(done.stderr.split()[-1]) << 10

    def command(self, *arguments: str | Path) -> list[str]:
        """The command line, for a test that starts it on a terminal."""
        return self.as_user(sys.executable, "-m", "dsh", *map(str, arguments))

    def as_user(self, *command: str) -> list[str]:
        if self.user == "invoker":
            return list(command)
        return [sys.executable, "-P", ordinary_user.__file__, self.user, str(self.root), *command]

    def write(self, name: str, content: str | bytes) -> Path:
        """Put a file in the project folder."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def remove_state(self) -> None:
        """Unpacked images are large, and pytest keeps the folders of its last runs."""
        shutil.rmtree(self.home, ignore_errors=True)
        if self.home.exists():
            # Without root, only a user namespace can delete the files of subordinate ids.
            subprocess.run(["unshare", "--map-root-user", "--map-auto", "rm", "-rf", self.home], capture_output=True)
