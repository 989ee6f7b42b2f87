"""`search` beside ripgrep."""

import json
import subprocess

import pytest

from tests.support.parts import program

FILES = {
    "a.c": "int one;\nint two; // TODO two\n\nlast TODO",
    "src/b.h": "é ünï todo\r\nTODO: a.b\nTODO: axb\n",
    "src/gen/c.c": "one\ntwo\nthree\nx\none\ntwo\n",
    "src/empty": "",
    ".hidden/d.txt": "TODO hidden\n",
    "out.log": "TODO ignored\n",
    ".gitignore": "*.log\n",
    "blob.bin": "\0TODO\n",
}
CASES = [
    ("TODO", "", []),
    ("two", "", []),
    ("^$", "", []),
    (r"\p{L}+ [[:alpha:]]+$|ï\s", "", []),
    (r"o\s+t", "", []),
    ("todo", "--insensitive", ["-i"]),
    ("a.b", "--literal", ["-F"]),
    (r"one\ntwo", "--multiline", ["-U"]),
    ("one.*?three", "--multiline --dotall", ["-U", "--multiline-dotall"]),
    ("TODO", "--skip-hidden", ["--no-hidden"]),
    ("TODO", "--skip-ignored", ["--ignore", "--no-require-git", "--no-ignore-parent"]),
    ("o", "--globs '*.h' --globs '*.c' --globs '!gen'", ["-g*.h", "-g*.c", "-g!gen"]),
    ("o", "--globs '*.{c,h}'", ["-g*.{c,h}"]),
    ("o", "--globs '!src/**'", ["-g!src/**"]),
    ("o", "--paths src/gen,a.c", ["src/gen", "a.c"]),
]


def test_results_agree_with_ripgrep(dsh):
    for name, text in FILES.items():
        dsh.write(name, text)
    fields = ["file-path", "line-number", "absolute-offset", "matched-lines", "submatches | start", "submatches | text"]
    script = "".join(
        f"host | directory . | search '{pattern}' {flags} | {field}\n"
        for pattern, flags, _ in CASES
        for field in fields
    )
    printed = iter(map(json.loads, dsh.output(script, "--json").splitlines()))
    for pattern, flags, options in CASES:
        command = [program("rg"), "--json", "--sort=path", "--hidden", "--no-ignore", "-e", pattern, *options]
        lines = subprocess.run(command, cwd=dsh.folder, stdin=subprocess.DEVNULL, capture_output=True).stdout
        found = [each["data"] for each in map(json.loads, lines.splitlines()) if each["type"] == "match"]
        matches = [match for each in found for match in each["submatches"]]
        assert [next(printed) for _ in fields] == [
            [each["path"]["text"] for each in found],
            [each["line_number"] for each in found],
            [each["absolute_offset"] for each in found],
            [each["lines"]["text"] for each in found],
            [match["start"] for match in matches],
            [match["match"]["text"] for match in matches],
        ], (pattern, flags)


def test_files_only_and_limit(dsh):
    script = """
    d=$(directory | with-new-file a $'x\\nx\\n' | with-new-file b x | with-new-file c x)
    $d | search x --files-only --limit 2 | file-path
    $d | file a | search x --limit 1 | line-number
    """
    assert dsh.output(script) == "a\nb\n1\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("'('", "--literal"),
        ("'a\\nb'", "--multiline"),
        ("x --paths nope", "no such file"),
        ("x --limit=-1", "negative"),
    ],
)
def test_mistakes_are_named(failure, arguments, message):
    assert message in failure(f"directory | search {arguments}")
