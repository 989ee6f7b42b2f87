"""Images in tar files, and in the host's Docker and Podman."""

import gzip
import random
import tarfile

import pytest

from dsh.engine.images.compression import GZIP, compressed
from tests.support.images import entry, tar_layer

SAMPLE = "container | from alpine | without-file /bin/vi | with-new-file /a hi --owner 12:34 | with-label tier web"
CHECK = "cat /a; stat -c ' %u:%g' /a; test ! -e /bin/vi"


def test_skopeo_podman_and_docker_read_an_exported_file(dsh, skopeo, podman, docker, tmp_path):
    path = dsh.output(f"{SAMPLE} | with-env-variable V 1 | export --expand 'out/app-$V.tar'").strip()
    assert path == str(dsh.folder / "out/app-1.tar")
    for transport in ("oci-archive", "docker-archive"):
        skopeo.output("copy", f"{transport}:{path}", f"dir:{tmp_path / transport}")
    for tool in (podman, docker):
        image = tool.output("load", "-q", "-i", path).split()[-1]
        assert tool.output("run", "--rm", "--network", "host", image, "sh", "-c", CHECK) == "hi 12:34\n"


def test_a_round_trip_changes_nothing(dsh):
    dsh.output(f"{SAMPLE} | export one.tar; {SAMPLE} | as-tarball | export two.tar")
    dsh.remove_state()
    dsh.write("one.tar.gz", gzip.compress((dsh.folder / "one.tar").read_bytes(), 1))
    dsh.output("container | import one.tar.gz | export three.tar")
    assert len({(dsh.folder / f"{name}.tar").read_bytes() for name in ("one", "two", "three")}) == 1


def test_import_takes_its_platform_from_an_index(dsh, failure):
    dsh.output(f"{SAMPLE} | export both.tar --platform-variants $(container --platform s390x | with-new-file /a big)")
    assert dsh.output("container --platform s390x | import both.tar | file /a | contents").strip() == "big"
    assert dsh.output("container | import both.tar | file /a | contents").strip() == "hi"
    assert "linux/s390x" in failure("container --platform riscv64 | import both.tar")


@pytest.mark.parametrize("name", ["podman", "docker"])
def test_to_and_from_the_hosts_store(dsh, failure, request, name):
    tool = request.getfixturevalue(name)
    dsh.env["DSH_IMAGE_TOOL"] = str(tool.program)
    dsh.output(
        f"{SAMPLE} | export-image local:1; container | with-new-file /a 2 | export-image local:2 --media-types docker"
    )
    assert tool.output("run", "--rm", "--network", "host", "local:1", "sh", "-c", CHECK) == "hi 12:34\n"
    script = f'c=$(host | container-image local:1); $c | with-exec sh -c "{CHECK}" | stdout; $c | label tier'
    assert dsh.output(script).split() == ["hi", "12:34", "web"]
    assert f"`{name} images` lists" in failure("host | container-image absent")

    tool.output("save", *(["-m"] if name == "podman" else []), "-o", dsh.folder / "two.tar", "local:1", "local:2")
    assert "--tag" in failure("container | import two.tar")
    assert "local:2" in failure("container | import two.tar --tag 3")
    for tag in ("2", "local:2"):
        assert dsh.output(f"container | import two.tar --tag {tag} | file /a | contents").strip() == "2"


def test_the_first_tool_that_answers_is_used(dsh, failure, podman):
    dsh.env |= {"DSH_IMAGE_TOOL": "", "PATH": str(dsh.folder)}
    assert "not installed" in failure("container | export-image found")
    dsh.write("docker", "#!/bin/sh\nexit 1\n").chmod(0o755)
    dsh.write("podman", f'#!/bin/sh\nPATH=/usr/bin:/bin exec {podman.program} "$@"\n').chmod(0o755)
    dsh.output("container | with-new-file /a hi | export-image found")
    assert podman("image", "exists", "found").returncode == 0


def test_files_that_are_no_whole_image(dsh, failure):
    whole = dsh.folder / "whole.tar"
    dsh.output(f"{SAMPLE} | export {whole}")
    with tarfile.open(whole) as archive:
        layer = max(archive, key=lambda member: member.size).offset_data
    data = whole.read_bytes()
    cases = [
        (b"", "not a whole tar"),
        (b"hello", "not a whole tar"),
        (data[: layer + 100], "not a whole tar"),
        (data[: layer + 50] + b"oops" + data[layer + 54 :], "or damaged"),
        (tar_layer([entry("etc/passwd")]), "with-rootfs"),
        (tar_layer([entry("index.json", "[1]")]), "not in the usual form"),
        (tar_layer([entry("manifest.json", "{")]), "not JSON"),
        (tar_layer([entry("manifest.json", '[{"Config": "../../etc/passwd"}]')]), "lacks its part"),
    ]
    for content, words in cases:
        dsh.write("bad.tar", content)
        assert words in failure("container | import bad.tar")


@pytest.mark.parametrize("size", [0, 1, 2**20, 5 * 2**20 + 3])
def test_gzip_in_blocks_is_one_stream_however_the_input_is_cut(size):
    data = (random.Random(size).randbytes(5000) * 1100)[:size]
    packed = b"".join(compressed([data], GZIP))
    assert gzip.decompress(packed) == data
    assert b"".join(compressed([data[:7], b"", data[7:]], GZIP)) == packed
