import random
import subprocess

import pytest

from tests.support.git_servers import Repository

NAMES = ["a", "b", "ab", "a.o", "b.c", ".h", "x y", "#n", "!n"]
PIECES = [*NAMES[:6], "*", "*.o", "?", "a*", "**", "[ab]", "[!a]*", "[a-c].?", "x\\ y", "\\#n", "\\!n", "[[:alpha:]]b"]


def random_rule(rng):
    path = "/".join(rng.choices(PIECES, k=rng.choice([1, 1, 2, 3])))
    return rng.choice(["", "", "!"]) + rng.choice(["", "", "/"]) + path + rng.choice(["", "", "/", "  "])


def fill(rng, folder, depth):
    folder.mkdir()
    if rng.random() < 0.7:
        (folder / ".gitignore").write_text("# rules\n" + "\n".join(random_rule(rng) for _ in range(3)))
    for name in rng.sample(NAMES, 5):
        if depth and rng.random() < 0.5:
            fill(rng, folder / name, depth - 1)
        else:
            (folder / name).write_text("")


def test_gitignore_agrees_with_git(dsh):
    rng = random.Random(7)
    for number in range(40):
        fill(rng, dsh.folder / f"case{number}", 2)
    dsh.write(".gitignore", "case1/**/a\r\n")

    def git(*arguments, folder=dsh.folder):
        return subprocess.run(["git", *arguments], cwd=folder, env=dsh.env, check=True, capture_output=True).stdout

    def files(script):
        return {line for line in dsh.output(f"{script} | glob '**'").splitlines() if not line.endswith("/")}

    git("init", "-q")
    for folder in (".", "case1"):
        listed = git("ls-files", "-z", "--others", "--exclude-standard", folder=dsh.folder / folder)
        wanted = set(listed.decode().split("\0")[:-1])
        assert files(f"host | directory {folder} --gitignore --exclude .git") == wanted
    whole = files("host | directory . --gitignore --exclude .git")
    assert files("host | directory . --exclude .git | filter --gitignore") == whole


@pytest.mark.parametrize("index_version", ["2", "4"])
def test_tracked_files_and_the_users_own_rules_count(dsh, index_version):
    project = Repository(dsh.folder).commit({"dist/kept.js": "", "dist/left-out.js": "", "old.log": ""})
    project.commit({".gitignore": "dist\n*.log\n"}).git("update-index", "--index-version", index_version)
    for name in ("dist/new.js", "new.log", "a.swp"):
        dsh.write(name, "")
    dsh.write("../home/.gitconfig", "[core]\n\texcludesFile = ~/rules\n")
    dsh.write("../home/rules", "*.swp\n")
    listed = dsh.output("host | directory . --gitignore --exclude .git,dist/left-out.js | glob '**'")
    assert listed.split() == [".gitignore", "dist/", "dist/kept.js", "old.log"]


@pytest.mark.parametrize("rules", ["logs\nconfig\nrelease\n", "*\n!.gitignore\n", ".*\n!.gitignore\n"])
def test_no_rule_reaches_into_the_git_folder(dsh, rules):
    Repository(dsh.folder).commit({".gitignore": rules}).git("branch", "release/1")
    ways = ("host | directory .", "host | directory . --gitignore", "host | directory . | filter --gitignore")
    assert len(set(dsh.output("\n".join(f".echo $({way} | directory .git | digest)" for way in ways)).split())) == 1


def test_a_submodule_has_its_own_rules_and_tracked_files(dsh, tmp_path):
    library = Repository(tmp_path / "library").commit({"build/rules.mk": "", "kept.o": ""})
    library.commit({".gitignore": "*.o\n"})
    project = Repository(dsh.folder).commit({".gitignore": "build\n"})
    project.git("submodule", "add", str(library.folder), "lib")
    project.commit()
    for name in ("build/out", "lib/new.o"):
        dsh.write(name, "")
    listed = dsh.output("host | directory . --gitignore --exclude '**/.git' | glob '**'").split()
    assert {path for path in listed if path[-1] != "/"} == set(project.git("ls-files", "--recurse-submodules").split())
    assert dsh.output("host | directory . | filter --gitignore | exists lib/build/rules.mk") == "true"
    assert dsh.output("git . | uncommitted | is-empty") == "true"
