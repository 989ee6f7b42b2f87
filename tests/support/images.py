"""Making small images: tar layers in, an OCI layout or a pushed image out."""

from __future__ import annotations

import gzip
import hashlib
import io
import json
import platform
import tarfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

OCI_INDEX = "application/vnd.oci.image.index.v1+json"
OCI_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
DOCKER_INDEX = "application/vnd.docker.distribution.manifest.list.v2+json"
DOCKER_MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"
DEFAULT_PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
THIS_PLATFORM = "linux/" + {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())

Entry = tuple[tarfile.TarInfo, bytes]


def digest_of(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def describe(media_type: str, data: bytes) -> dict[str, Any]:
    return {"mediaType": media_type, "digest": digest_of(data), "size": len(data)}


def entry(name: str, content: bytes | str = b"", **fields: Any) -> Entry:
    """One tar member. `fields` are TarInfo's: type, mode, uid, linkname, pax_headers. A final / makes a folder."""
    data = content.encode() if isinstance(content, str) else content
    info = tarfile.TarInfo(name)
    info.size = len(data)
    if name.endswith("/"):
        info.type, info.mode = tarfile.DIRTYPE, 0o755
    for field, value in fields.items():
        setattr(info, field, value)
    return info, data


def symlink(name: str, target: str) -> Entry:
    return entry(name, type=tarfile.SYMTYPE, linkname=target, mode=0o777)


def tar_layer(entries: Iterable[Entry]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for info, data in entries:
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def platform_fields(name: str) -> dict[str, str]:
    return dict(zip(("os", "architecture", "variant"), name.split("/"), strict=False))


class BuiltImage(NamedTuple):
    manifest: bytes
    blobs: dict[str, bytes]

    @property
    def digest(self) -> str:
        return digest_of(self.manifest)

    @property
    def media_type(self) -> str:
        return json.loads(self.manifest)["mediaType"]


def build_image(
    layers: Sequence[bytes],
    config: Mapping[str, Any] | None = None,
    *,
    compression: str = "gzip",
    platform: str = THIS_PLATFORM,
    docker: bool = False,
) -> BuiltImage:
    """An image of uncompressed tar `layers`. `config` holds Env, Cmd and the like; `docker` picks its media types."""
    packed = [_compress(layer, compression) for layer in layers]
    configuration = json.dumps(
        {
            **platform_fields(platform),
            "config": {"Env": [DEFAULT_PATH], **(config or {})},
            "rootfs": {"type": "layers", "diff_ids": [digest_of(layer) for layer in layers]},
        }
    ).encode()
    if docker:
        config_type = "application/vnd.docker.container.image.v1+json"
        layer_type = "application/vnd.docker.image.rootfs.diff.tar.gzip"
    else:
        config_type = "application/vnd.oci.image.config.v1+json"
        layer_type = "application/vnd.oci.image.layer.v1.tar" + ("" if compression == "none" else f"+{compression}")
    manifest = {
        "schemaVersion": 2,
        "mediaType": DOCKER_MANIFEST if docker else OCI_MANIFEST,
        "config": describe(config_type, configuration),
        "layers": [describe(layer_type, layer) for layer in packed],
    }
    return BuiltImage(json.dumps(manifest).encode(), {digest_of(blob): blob for blob in [configuration, *packed]})


def build_index(images: Mapping[str, BuiltImage], *, docker: bool = False) -> BuiltImage:
    """An index of `images`, keyed by platform."""
    manifests = [
        {**describe(image.media_type, image.manifest), "platform": platform_fields(name)}
        for name, image in images.items()
    ]
    index = {"schemaVersion": 2, "mediaType": DOCKER_INDEX if docker else OCI_INDEX, "manifests": manifests}
    return BuiltImage(json.dumps(index).encode(), {})


def _compress(layer: bytes, compression: str) -> bytes:
    if compression == "zstd":
        import zstandard

        return zstandard.compress(layer)
    return {"gzip": lambda: gzip.compress(layer, 4, mtime=0), "none": lambda: layer}[compression]()


def write_layout(folder: Path, image: BuiltImage) -> None:
    """Store `image` as an OCI layout, under the tag `latest`."""
    (folder / "blobs/sha256").mkdir(parents=True)
    for digest, blob in {**image.blobs, image.digest: image.manifest}.items():
        _blob_path(folder, digest).write_bytes(blob)
    tagged = describe(image.media_type, image.manifest)
    tagged["annotations"] = {"org.opencontainers.image.ref.name": "latest"}
    (folder / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [tagged]}))
    (folder / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')


def read_layout(folder: Path) -> BuiltImage:
    digest = json.loads((folder / "index.json").read_text())["manifests"][0]["digest"]
    manifest = _blob_path(folder, digest).read_bytes()
    parsed = json.loads(manifest)
    digests = [descriptor["digest"] for descriptor in [parsed["config"], *parsed["layers"]]]
    return BuiltImage(manifest, {digest: _blob_path(folder, digest).read_bytes() for digest in digests})


def _blob_path(folder: Path, digest: str) -> Path:
    return folder / "blobs" / digest.replace(":", "/")
