"""Start the worker and hold the connection to it."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Mapping

import dsh
from dsh.engine.wire import Handler, Peer
from dsh.schema.errors import DshError

_BOOT = (
    "import sys; sys.path[:] = sys.argv[3:]; from dsh.engine.worker.main import main; main(sys.argv[1], sys.argv[2])"
)


class LocalWorker:
    def __init__(
        self, store_root: str, runtime: str, environ: Mapping[str, str], handlers: Mapping[str, Handler]
    ) -> None:
        if sys.platform != "linux":
            raise DshError("containers need Linux", "Run dsh in a Linux virtual machine, or in WSL 2.")
        their_reading, our_writing = os.pipe()
        our_reading, their_writing = os.pipe()
        # Not the current folder: a project's own files must never be imported by a process that is root.
        package_parent = os.path.dirname(os.path.dirname(os.path.abspath(dsh.__file__)))
        paths = [os.path.abspath(path) for path in sys.path]
        paths = [path for path in paths if path != os.getcwd() or path == package_parent] + [package_parent]
        command = [sys.executable, "-S", "-P", "-X", "utf8", "-c", _BOOT, store_root, runtime, *paths]
        actions = [(os.POSIX_SPAWN_DUP2, their_reading, 0), (os.POSIX_SPAWN_DUP2, their_writing, 1)]
        try:
            # In a session of its own, Ctrl-C does not reach it; it stops when told to, or when its pipe closes.
            self._pid = os.posix_spawn(command[0], command, dict(environ), file_actions=actions, setsid=True)
        finally:
            os.close(their_reading)
            os.close(their_writing)
        self.peer = Peer(our_reading, our_writing, handlers, first_number=1)
        threading.Thread(target=self.peer.serve, daemon=True).start()

    def close(self) -> None:
        self.peer.close()
        os.waitpid(self._pid, 0)
