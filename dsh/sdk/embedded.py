"""`dag` in a plain Python program: dsh runs in that process, until it exits."""

from __future__ import annotations

import atexit
import os
import threading
from typing import Any

from dsh.sdk.objects import Connection, Error

_connecting = threading.Lock()


def connect() -> None:
    from dsh.cli.assembly import attach_display
    from dsh.cli.opening import open_context
    from dsh.cli.options import CommandLine
    from dsh.modules.bridge import Bridge
    from dsh.modules.loading import Modules
    from dsh.schema.errors import DshError

    with _connecting:
        if Connection.ask is not None:
            return
        try:
            command_line = CommandLine(["--progress", os.environ.get("DSH_PROGRESS") or "none"])
            start = open_context(command_line)
            atexit.register(start.session.close)
            attach_display(start.session, command_line)
            start.registry = start.session.part(Modules).registry_for(start).core_first()
        except DshError as error:
            raise Error(error.message, error.hint, error.detail) from None
        bridge = Bridge(None)

        def ask(request: dict[str, Any]) -> dict[str, Any]:
            start.session.environ = dict(os.environ)
            with start.cancellation.child() as cancellation:
                return bridge.answer(start.replace(cancellation=cancellation, cwd=os.getcwd()), request)

        Connection.ask = ask
