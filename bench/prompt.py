"""`python -m bench.prompt`: the time to the first prompt, beside importing prompt_toolkit, and the time to complete."""

from __future__ import annotations

import os
import sys
import time

import ptyprocess

from bench.rig import fresh_dsh, report
from tests.support.command import Dsh

RUNS = 21
SET_UP = "ctr=$(container | from debian:bookworm); $ctr | exists /etc"
# What is typed before Tab, and what Tab brings to the screen.
COMPLETIONS = {
    "a Container's functions": ("$ctr | ", "as-service"),
    "flags, inside $(…)": ("x=$($ctr | with-exec --", "use-entrypoint"),
    "local images": ("container | from ", "local image"),
    "the paths in Debian's /usr/bin": ("$ctr | file /usr/bin/", "type to narrow"),
}


class Terminal:
    """Bytes only: an emulator's own time would be counted."""

    def __init__(self, dsh: Dsh, command: list[str]) -> None:
        self._process = ptyprocess.PtyProcess.spawn(
            command, dsh.folder, dsh.env | {"TERM": "xterm"}, dimensions=(40, 100)
        )

    def milliseconds(self, keys: str, awaited: str) -> float:
        start, seen = time.perf_counter(), b""
        os.write(self._process.fd, keys.encode())
        while awaited.encode() not in seen:
            seen += os.read(self._process.fd, 65536)
        return (time.perf_counter() - start) * 1000

    def settle(self) -> None:
        time.sleep(0.15)
        os.set_blocking(self._process.fd, False)
        try:
            while True:
                os.read(self._process.fd, 65536)
        except BlockingIOError:
            os.set_blocking(self._process.fd, True)

    def close(self) -> None:
        self._process.close(force=True)


def until_shown(dsh: Dsh, command: list[str], keys: str, awaited: str) -> float:
    terminal = Terminal(dsh, command)  # it returns once the program has been executed
    try:
        first = terminal.milliseconds("", "❯")
        return first + terminal.milliseconds(keys, awaited) if keys else first
    finally:
        terminal.close()


def main() -> None:
    with fresh_dsh() as dsh:
        starts = {
            "python: import prompt_toolkit": ([sys.executable, "-c", "import prompt_toolkit; print('❯')"], "", ""),
            "dsh: the first prompt": (dsh.command(), "", ""),
            "dsh: that, and a completion typed at once": (dsh.command(), "container | \t", "as-service"),
        }
        rounds = [[until_shown(dsh, *start) for start in starts.values()] for _ in range(RUNS)]
        for name, samples in zip(starts, zip(*rounds[1:], strict=True), strict=True):
            report(name, samples)
        terminal = Terminal(dsh, dsh.command())
        terminal.milliseconds("", "❯")
        terminal.milliseconds(SET_UP + "\r", "true")
        for name, (typed, awaited) in COMPLETIONS.items():
            samples = []
            for _ in range(RUNS):
                terminal.settle()
                terminal.milliseconds(f"\x07\x15{typed}", "")
                terminal.settle()
                samples.append(terminal.milliseconds("\t", awaited))
            report(f"Tab to screen: {name}", samples)
        terminal.close()


if __name__ == "__main__":
    main()
