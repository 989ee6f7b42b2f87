"""The bash part of the language, replayed against bash itself."""

from __future__ import annotations

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.shell.harness import run

BASH = shutil.which("bash")
PRELUDE = "p() { printf '[%s]' \"$@\"; printf '%s\\n' $#; }; "
ENVIRON = {"HOME": "/home/someone", "LC_ALL": "C.UTF-8"}
LINES = Path(__file__).with_name("bash_cases.txt").read_text(encoding="utf-8").splitlines()
CASES = [line for line in LINES if line and not line.startswith("#")]

# Script, what dsh prints, its status, and why bash's answer is not wanted.
DEPARTURES = [
    ("nothing-like-it", "", 1, "every error but a syntax error or a failed command has status 1"),
    ("uname", "", 1, "no host program is run"),
    ("echo a⏎if", "", 2, "a whole script is parsed before any of it runs"),
    ("echo a⏎| read x", "", 0, "a line that starts with | continues the pipeline"),
    ("p (echo a)", "[a]1\n", 0, "(…) as an argument is $(…)"),
    ("> f", "", 1, "a line that starts with `> ` is for the agent"),
    ("echo a; p $_", "a\n", 1, "$_ is the last result, not the last argument"),
    ("p $(echo $nope); echo on", "", 1, "an error in $(…) must not become a missing argument"),
    ("p $(<<E⏎a⏎E⏎)", "[a]1\n", 0, "there is no cat to copy a here-document"),
    ("x=a; p ${x/a/<&>}", "[<&>]1\n", 0, "& is plain text in a replacement, as it was before bash 5.2"),
    ("break; echo on", "", 1, "a misplaced break is an error"),
    ("read x <<E⏎a", "", 2, "an open here-document is an error, not a warning"),
    ("read x < <(echo a)", "", 2, "there are no processes to substitute"),
]

pytestmark = pytest.mark.skipif(BASH is None, reason="needs bash")


def furnish(folder: Path) -> Path:
    (folder / "sub").mkdir(parents=True)
    for name in ("b.txt", "c.md", ".hidden", "sub/d.txt"):
        (folder / name).touch()
    (folder / "a.txt").write_text("one\n two\n")
    return folder


def both(case: str, folder: Path) -> tuple[tuple[str, int], tuple[str, int]]:
    script = folder / "case.sh"
    script.write_text(PRELUDE + "\n" + case.replace("⏎", "\n") + "\n", encoding="utf-8")
    ours = run(furnish(folder / "dsh"), script.read_text(encoding="utf-8"), ENVIRON)
    command = [BASH, "-eu", "-o", "pipefail", str(script)]
    theirs = subprocess.run(
        command, cwd=furnish(folder / "bash"), env=ENVIRON, stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    return (ours.out, ours.status), (theirs.stdout.decode(), theirs.returncode)


@pytest.mark.parametrize("case", CASES)
def test_dsh_does_as_bash_does(case, tmp_path):
    ours, theirs = both(case, tmp_path)
    assert ours == theirs


@pytest.mark.parametrize(("case", "output", "status", "reason"), DEPARTURES)
def test_each_departure_is_real(case, output, status, reason, tmp_path):
    ours, theirs = both(case, tmp_path)
    assert ours == (output, status), reason
    assert ours != theirs
