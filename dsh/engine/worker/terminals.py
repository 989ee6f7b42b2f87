"""Run a command on a terminal of the container's own, relayed over the call's channel.

The caller sends `input`, `resize` and `signal`; the worker sends `output`.
"""

from __future__ import annotations

import os
import select
import termios
import threading
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any

from dsh.engine.requests import Outcome, Run
from dsh.engine.sandbox.containers import Process
from dsh.engine.wire import Channel
from dsh.engine.worker.preparation import Preparation
from dsh.engine.worker.workshop import Workshop
from dsh.schema.errors import DshError
from dsh.schema.masking import Masker, StreamMasker
from dsh.schema.values import encode

_HOLD_MILLISECONDS = 100  # a person must see what they type, even if a secret starts the same way


def run_terminal(workshop: Workshop, parameters: Mapping[str, Any], channel: Channel) -> object:
    run = Run.from_data(parameters["run"])
    rows, columns = parameters["size"]
    with ExitStack() as cleanup:
        preparation = Preparation(workshop, run, channel.cancellation, cleanup)
        sandbox = preparation.describe(parameters["secrets"], (rows, columns))
        with workshop.launcher.start(sandbox) as process, channel.cancellation.on_cancel(process.kill):
            while process.terminal is None and process.status is None:
                process.receive()
            if process.terminal is not None:
                threading.Thread(target=_obey, args=(channel, process, os.dup(process.terminal)), daemon=True).start()
                _relay(channel, process.terminal, StreamMasker(Masker(map(encode, parameters["masked"]))))
            while process.status is None:
                process.receive()
        channel.cancellation.check()
        root, mounts = preparation.results() if parameters["keep"] else (None, [None] * len(run.mounts))
        return Outcome(process.status, None, root, mounts)


def _relay(channel: Channel, master: int, masker: StreamMasker) -> None:
    poller = select.poll()
    poller.register(master, select.POLLIN)
    with suppress(OSError):  # the read fails once the container is gone
        while True:
            if not poller.poll(_HOLD_MILLISECONDS if masker.holding else None):
                shown = masker.release()
            elif data := os.read(master, 65536):
                shown = masker.feed(data)
            else:
                break
            if shown:
                channel.send("output", payload=shown)
    if rest := masker.finish():
        channel.send("output", payload=rest)


def _obey(channel: Channel, process: Process, master: int) -> None:
    with suppress(OSError, termios.error, DshError), open(master, "wb") as keyboard:
        for message in channel.messages():
            if message.kind == "input":
                keyboard.write(message.payload)
                keyboard.flush()
            elif message.kind == "resize":
                termios.tcsetwinsize(master, tuple(message.data))
            elif message.kind == "signal":
                process.signal(message.data)
