import subprocess
import sys

import pytest

from dsh.engine.registry import platforms
from dsh.engine.registry.reference import Reference
from dsh.schema.errors import DshError

DIGEST = "sha256:" + "ab" * 32


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("alpine", "docker.io/library/alpine:latest"),
        ("alpine:3.20", "docker.io/library/alpine:3.20"),
        ("team/app", "docker.io/team/app:latest"),
        ("index.docker.io/alpine", "docker.io/library/alpine:latest"),
        ("localhost/app", "localhost/app:latest"),
        ("localhost:5000", "docker.io/library/localhost:5000"),
        ("[::1]:5000/a/b__c:V1", "[::1]:5000/a/b__c:V1"),
        ("Registry.Example/app", "registry.example/app:latest"),
        (f"alpine@{DIGEST}", f"docker.io/library/alpine@{DIGEST}"),
        (f"r.example:444/app:1@{DIGEST}", f"r.example:444/app:1@{DIGEST}"),
    ],
)
def test_an_address_has_one_full_form(text, canonical):
    assert str(Reference.parse(text)) == canonical
    assert Reference.parse(canonical) == Reference.parse(text)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "no name"),
        ("Alpine", "capitals"),
        ("alpine:", "tag"),
        ("alpine:a/b", "host name"),
        ("alpine\n", "name is malformed"),
        ("r.example/a/../b", "name is malformed"),
        ("alpine@sha256:12", "digest"),
        ("https://r.example/app", "scheme"),
    ],
)
def test_a_bad_address_says_what_is_wrong(text, problem):
    with pytest.raises(DshError, match=problem):
        Reference.parse(text)


@pytest.mark.parametrize(
    ("text", "normal"),
    [
        ("Linux/x86_64", "linux/amd64"),
        ("aarch64", "linux/arm64"),
        ("linux/arm64/v8", "linux/arm64"),
        ("linux/arm", "linux/arm/v7"),
        ("arm/6", "linux/arm/v6"),
        ("linux/amd64/v3", "linux/amd64/v3"),
        ("current", platforms.current()),
    ],
)
def test_a_platform_has_one_spelling(text, normal):
    assert platforms.normalize(text) == normal


@pytest.mark.parametrize("text", ["", "pentium", "linux/", "a/b/c/d"])
def test_a_bad_platform_is_refused(text):
    with pytest.raises(DshError, match="not a platform"):
        platforms.normalize(text)


def test_names_and_logins_load_no_http_library():
    script = "import sys; from dsh.engine.registry import credentials, platforms; print('httpx' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
