"""Drive an engine that runs in another process: `engine.image("alpine").sh("echo hi").stdout()`."""

import os
import pickle
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from tests.engine.driver import Handle
from tests.support.ordinary_user import CHECKOUT


class Failure(Exception):
    """A DshError's message, hint and detail."""


class Value:
    """Any attribute is a dsh function, with its arguments by name."""

    def __init__(self, engine, handle):
        self.engine, self.handle = engine, handle

    def __getattr__(self, name):
        def call(**arguments):
            named = {_typed(key): each.handle if isinstance(each, Value) else each for key, each in arguments.items()}
            result = self.engine.request("call", self.handle, _typed(name), named)
            return Value(self.engine, result) if isinstance(result, Handle) else result

        return call

    def sh(self, script, **flags):
        return self.with_exec(args=["sh", "-ec", script], **flags)

    def out(self, script, **flags):
        return self.sh(script, **flags).stdout()

    def tree(self):
        return self.engine.request("tree", self.handle)


def _typed(name):
    return name.rstrip("_").replace("_", "-")


class RemoteEngine:
    def __init__(self, dsh, env=None, pass_fds=(), **settings):
        self.dsh = dsh
        self.store = dsh.home / "store"
        boot = f"import sys; sys.path.insert(0, {str(CHECKOUT)!r}); from tests.engine.driver import main; main()"
        self.process = subprocess.Popen(
            dsh.as_user(sys.executable, "-c", boot),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=dsh.env | (env or {}),
            cwd=dsh.folder,
            pass_fds=pass_fds,
        )
        self._send({"store_dir": str(self.store), "project": str(dsh.folder), **settings})
        self.top = Value(self, None)

    def image(self, address="alpine", **flags):
        return self.top.container(**flags).from_(address=address)

    def request(self, *request):
        self._send(request)
        error, result = pickle.load(self.process.stdout)
        if error:
            raise Failure(error)
        return result

    def _send(self, data):
        pickle.dump(data, self.process.stdin)
        self.process.stdin.flush()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.process.communicate(timeout=30)
        finally:
            self.process.kill()


def descendants(pid):
    """Parents come before their children."""
    children = {}
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError):
            parent = int(Path(f"/proc/{name}/stat").read_text().rpartition(")")[2].split()[1])
            children.setdefault(parent, []).append(int(name))
    found = [pid]
    for each in found:
        found += children.get(each, [])
    return found[1:]


def is_running(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def wait_until(condition):
    """pytest's own time limit ends a wait that would never end."""
    while not condition():
        time.sleep(0.01)
