"""`apt-get install` drops privileges and changes owners, so it tries each id mode hard."""

import hashlib
import subprocess

import pytest

from tests.support.loopback import Response, loopback_server

CONTROL = "Package: greeter\nVersion: 1\nArchitecture: all\nMaintainer: Tests <tests@localhost>\nDescription: Greets\n"
POSTINST = "#!/bin/sh -e\nuseradd --system greeter\nchown greeter:mail /usr/bin/greet\nchmod 2755 /usr/bin/greet\n"


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    files = {"DEBIAN/control": CONTROL, "DEBIAN/postinst": POSTINST, "usr/bin/greet": "#!/bin/sh\necho hello\n"}
    for name, text in files.items():
        path = folder / "tree" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
    subprocess.run(["dpkg-deb", "--root-owner-group", "-b", "tree", "greeter.deb"], cwd=folder, check=True)
    package = (folder / "greeter.deb").read_bytes()
    index = f"{CONTROL}Filename: greeter.deb\nSize: {len(package)}\nSHA256: {hashlib.sha256(package).hexdigest()}\n"
    served = {"Packages": Response(body=index.encode()), "greeter.deb": Response(body=package)}
    with loopback_server(lambda request: served.get(request.path.rpartition("/")[2], Response(404))) as server:
        yield server.url


@pytest.mark.parametrize("runtime", ["", "runc"])
def test_apt_get_install(each_engine, start, repository, runtime):
    installed = (
        start(each_engine.dsh, env={"DSH_RUNTIME": runtime}, network="host")
        .image("debian:bookworm")
        .with_new_file(path="/etc/apt/sources.list", contents=f"deb [trusted=yes] {repository} ./\n")
        .sh("apt-get update && apt-get install -y greeter")
    )
    owner = "root root" if each_engine.dsh.user == "single" else "greeter mail"
    assert installed.out("greet; stat -c '%a %U %G' /usr/bin/greet") == f"hello\n2755 {owner}\n"
