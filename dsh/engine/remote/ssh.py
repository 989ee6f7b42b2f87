"""ssh://USER@HOST:PORT: `dsh worker` on another machine, through the user's own ssh and its settings."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from urllib.parse import SplitResult

from dsh.engine.remote.transport import Link, Transport
from dsh.engine.wire import Handler
from dsh.schema.cancellation import Cancellation
from dsh.schema.context import Session
from dsh.schema.errors import UsageError

_PLACE = r"(?:(\w[\w.@-]*)@)?(\w[\w.-]*|\[[0-9a-fA-F:]+\])(?::(\d{1,5}))?"


class Ssh(Transport):
    options = {"dsh": "dsh", "config": ""}

    def __init__(self, session: Session, url: SplitResult) -> None:
        super().__init__(session, url)
        if (place := re.fullmatch(_PLACE, url.netloc)) is None or url.path.strip("/"):
            raise UsageError(f"{self.name} names no machine", "Write ssh://HOST or ssh://USER@HOST:PORT.")
        user, host, port = place.groups()
        given = {"-l": user, "-p": port, "-F": self.options["config"]}
        flags = [word for flag, value in given.items() if value for word in (flag, value)]
        program = self.options["dsh"]
        program = f"~/{shlex.quote(program[2:])}" if program.startswith("~/") else shlex.quote(program)
        # Without the probes, a network that has gone would look like a step that is slow.
        quiet = ["-T", "-a", "-x", "-oServerAliveInterval=15", "-oClearAllForwardings=yes"]
        self._command = ["ssh", *quiet, *flags, "--", host.strip("[]"), f"{program} worker"]

    def start(self, number: int, handlers: Mapping[str, Handler], cancellation: Cancellation) -> Link:
        link = Link(self.name, self._command, self.session.environ)
        hint = "Check that ssh reaches it, and install dsh there. If it is not on the PATH, add ?dsh=ITS-PATH."
        link.connect(handlers, cancellation, hint)
        return link
