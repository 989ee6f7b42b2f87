import os
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

from tests.engine.listing import list_folder, owned_by_root, recorded, seen_inside
from tests.engine.remote import Failure
from tests.support.images import THIS_PLATFORM, build_image, entry, symlink, tar_layer, write_layout
from tests.support.parts import program


def hard_link(name, target, **fields):
    return entry(name, type=tarfile.LNKTYPE, linkname=target, **fields)


def xattr(value):
    return {"SCHILY.xattr.user.note": value}


LAYERS = [
    tar_layer(
        [
            *(entry(f"t/{name}") for name in ("", "gone/", "opaque/", "opaque/sub/", "to-file/", "real/", "reborn/")),
            *(entry(f"t/{name}", name) for name in ("gone/a", "opaque/old", "opaque/sub/old", "to-file/a", "to-dir")),
            *(entry(f"t/{name}", "same") for name in ("deleted", "twin-1", "twin-2", "reborn/old", "linked-later")),
            entry("t/owned/", uid=1000, gid=50, mode=0o2750, pax_headers=xattr("folder")),
            entry("t/owned/setuid", "program", uid=1000, gid=1001, mode=0o4711, pax_headers=xattr("file")),
            entry("t/sticky/", mode=0o1777),
            entry("t/first", "linked"),
            hard_link("t/second", "t/first"),
            entry("t/apart", "linked"),
            entry("t/pair-1", "linked"),
            hard_link("t/pair-2", "t/pair-1"),
            entry("t/fifo", type=tarfile.FIFOTYPE),
            entry("t/caf\udce9", "latin-1"),
            entry("t/" + "long" * 60, "long"),
            symlink("t/via", "real"),
            symlink("t/dangling", "/no/\udcff"),
        ]
    ),
    tar_layer(
        [
            *(entry(f"t/.wh.{name}") for name in ("deleted", "gone", "reborn", "never-was")),
            entry("t/opaque/", mode=0o700),
            entry("t/opaque/before", "spared"),
            entry("t/opaque/.wh..wh..opq"),
            entry("t/opaque/sub/"),
            entry("t/to-file", "now a file"),
            entry("t/to-dir/"),
            entry("t/via/through", "a link"),
            hard_link("t/link-to-lower", "t/linked-later"),
            hard_link("t/third", "t/first"),
        ]
    ),
    tar_layer([entry("t/reborn/"), entry("t/reborn/new", "new"), entry("t/twin-1", "same", mode=0o600)]),
]


@pytest.fixture(scope="module")
def by_umoci(tmp_path_factory):
    folder = tmp_path_factory.mktemp("umoci")
    write_layout(folder / "layout", build_image(LAYERS))
    # Without root, umoci cannot set owners, and keeps them in an xattr of its own.
    rootless = ["--rootless"] if os.geteuid() else []
    command = [program("umoci"), "unpack", *rootless, "--image", "layout:latest", "bundle"]
    subprocess.run(command, cwd=folder, check=True)
    listing, links = list_folder(str(folder / "bundle/rootfs/t"))
    if rootless:
        listing = owned_by_root(listing)
        for path, owner in (("owned", [1000, 50]), ("owned/setuid", [1000, 1001])):
            listing[path][2:4] = owner
            del listing[path][5]["user.rootlesscontainers"]
    return listing, links


@pytest.mark.parametrize("compression", ["gzip", "zstd", "none"])
def test_the_tree_is_umocis(each_engine, registry, by_umoci, compression):
    listing, links = by_umoci
    image = each_engine.image(registry.push_layers(f"tricky:{compression}", LAYERS, compression=compression))
    assert recorded(image, "t") == listing
    viewer = each_engine.image("debian:bookworm").with_mounted_directory(path="/image", source=image.rootfs())
    single = each_engine.dsh.user == "single"
    assert seen_inside(viewer, "/image/t") == [owned_by_root(listing) if single else listing, links]


def test_no_layer_writes_outside_or_makes_a_device(each_engine, registry):
    outside = Path(tempfile.mkdtemp(dir=each_engine.dsh.folder))
    (outside / "kept").write_text("kept")
    climb = "../" * 20 + str(outside)
    layers = [
        [
            entry(f"{climb}/dots", "1"),
            entry(f"{outside}/absolute", "2"),
            symlink("up", climb),
            entry("up/relative-link", "3"),
            entry("swapped/"),
            entry("swapped/a"),
            symlink("swapped", str(outside)),
            entry("swapped/after-swap", "4"),
            symlink("last", f"{outside}/kept"),
            entry("last", "5"),
            entry("device", type=tarfile.CHRTYPE, devmajor=1, devminor=3),
            hard_link("device-link", "device"),
            entry("redirected/", pax_headers={"SCHILY.xattr.user.overlay.redirect": "/etc"}),
        ],
        [entry("swapped/next-layer", "6"), entry("up/.wh.kept"), entry("last/.wh.x"), entry("no/.wh.y")],
    ]
    image = each_engine.image(registry.push_layers("escapes", [tar_layer(layer) for layer in layers]))
    viewer = each_engine.image().with_mounted_directory(path="/image", source=image.rootfs())
    assert viewer.out(f"cd /image; cat .{outside}/* last; ls redirected; find . -type c -o -name no") == "241635"
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"kept": "kept"}
    assert not image.tree()["redirected"].xattrs


TWO_FILES = tar_layer([entry("a", "a"), entry("b", "b" * 2000)])


@pytest.mark.parametrize(
    "layer",
    [
        b"no archive" * 100,
        TWO_FILES[:2000],
        TWO_FILES[:1024] + b"x" * 512 + TWO_FILES[1536:],
        tar_layer([hard_link("stolen", "../../../../etc/passwd")]),
        tar_layer([symlink("long", "x/" * 3000)]),
        tar_layer([entry("file"), entry("file/below")]),
    ],
    ids=["garbage", "cut", "damaged", "foreign-link", "long-link", "through-file"],
)
def test_a_bad_layer_is_an_error(engine, registry, layer):
    with pytest.raises(Failure, match="a layer is not a valid archive"):
        engine.image(registry.push_layers(f"bad:{len(layer)}-{sum(layer)}", [layer])).sync()


def test_pull_policies(dsh, start, registry):
    def push(text):
        return registry.push_layers("moving", [tar_layer([entry("version", text)])])

    def version(**settings):
        return start(dsh, **settings).image(address).file(path="/version").contents()

    address = push("1")
    with pytest.raises(Failure, match="has not been pulled"):
        version(pull="never")
    assert version() == "1"
    push("2")
    assert [version(), version(pull="always"), version(pull="never")] == ["1", "2", "2"]


def test_platforms(engine, registry):
    names = [THIS_PLATFORM, "linux/s390x"]
    images = {name: build_image([tar_layer([entry("for", name)])], platform=name) for name in names}
    address = registry.push_index("several", images)
    assert engine.image(address).file(path="/for").contents() == THIS_PLATFORM
    assert engine.image(address, platform="linux/s390x").file(path="/for").contents() == "linux/s390x"
    with pytest.raises(Failure, match="linux/ppc64le"):
        engine.image(address, platform="linux/ppc64le").sync()
