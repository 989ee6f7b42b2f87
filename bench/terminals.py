"""`python -m bench.terminals`: a question to python3, and noticing one, beside pexpect and tmux on the host.

pexpect and tmux are told which prompt to look for; dsh is not. For them nothing runs in a container.
"""

from __future__ import annotations

import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import pexpect

from bench.rig import fresh_dsh, gaps_between_lines, report
from tests.support.command import Dsh

PYTHON = "/usr/bin/python3"
ASKS = """
t=$(container | from debian:bookworm | spawn python3 -q)
for ((i = 0; i <= 300; i++)); do $t | ask "print($i)"; done
"""
# It is silent for a varying while, then asks. Its question holds the time at which it was asked.
ASKER = """
import random, time
while True:
    time.sleep(random.uniform(0.2, 1.2))
    input(f"{time.time()} go on? ")
"""
QUESTIONS = 20
NOTICES = f"""
t=$(container | from debian:bookworm | spawn python3 -c '{ASKER}')
for ((i = 0; i < {QUESTIONS}; i++)); do seen=$($t | wait --input); .echo $seen; t=$($t | send-line ''); done
"""


def since_asked(text: str) -> float:
    return (time.time() - float(text.split()[-3])) * 1000


def timed(action: Callable[[int], object], count: int) -> list[float]:
    samples = []
    for number in range(count + 1):
        start = time.perf_counter()
        action(number)
        samples.append((time.perf_counter() - start) * 1000)
    return samples[1:]


def with_dsh(dsh: Dsh) -> tuple[list[float], list[float]]:
    asks = gaps_between_lines(dsh.start("-q", "-c", ASKS))
    with dsh.start("-q", "-c", NOTICES) as process:
        return asks, [since_asked(line.decode()) for line in process.stdout if line.strip()]


def with_pexpect() -> tuple[list[float], list[float]]:
    with pexpect.spawn(PYTHON, ["-q"], encoding="utf-8") as python:
        python.delaybeforesend = None  # 50 ms unless turned off
        python.expect_exact(">>> ")
        asks = timed(lambda number: (python.sendline(f"print({number})"), python.expect_exact(">>> ")), 300)
    notices = []
    with pexpect.spawn(PYTHON, ["-c", ASKER], encoding="utf-8") as asker:
        for _ in range(QUESTIONS):
            asker.expect(r"\S+ go on\? ")
            notices.append(since_asked(asker.after))
            asker.sendline()
    return asks, notices


def with_tmux(socket: Path) -> tuple[list[float], list[float]]:
    def tmux(*arguments: str) -> str:
        command = ["tmux", "-f", "/dev/null", "-S", socket, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.rstrip()

    def screen_once(session: str, shows: Callable[[str], bool]) -> str:
        while not shows(screen := tmux("capture-pane", "-p", "-t", session)):
            pass
        return screen

    def ask(number: int) -> None:
        tmux("send-keys", "-t", "python", f"print({number})", "Enter")
        screen_once("python", lambda screen: screen.endswith(f"\n{number}\n>>>"))

    tmux("new-session", "-d", "-s", "python", PYTHON, "-q")
    try:
        screen_once("python", lambda screen: screen.endswith(">>>"))
        asks, notices = timed(ask, 300), []
        tmux("new-session", "-d", "-s", "asker", PYTHON, "-c", ASKER)
        for count in range(1, QUESTIONS + 1):
            notices.append(since_asked(screen_once("asker", lambda screen, count=count: screen.count("?") == count)))
            tmux("send-keys", "-t", "asker", "Enter")
        return asks, notices
    finally:
        tmux("kill-server")


def main() -> None:
    with fresh_dsh() as dsh:
        results = {"dsh": with_dsh(dsh), "pexpect": with_pexpect(), "tmux, polling": with_tmux(dsh.root / "tmux")}
    for name, (asks, _) in results.items():
        report(f"{name}: a line to python3, and its answer", asks)
    for name, (_, notices) in results.items():
        report(f"{name}: a question noticed (slowest {max(notices):.1f} ms)", notices)


if __name__ == "__main__":
    main()
