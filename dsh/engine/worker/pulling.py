"""Pull an image: its layers download in parallel, and each is unpacked as soon as those below it are."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

from dsh.engine.files.blobs import BlobWriter
from dsh.engine.files.entries import Snapshot
from dsh.engine.files.trees import EMPTY
from dsh.engine.registry.client import RegistryClient
from dsh.engine.registry.credentials import Credentials
from dsh.engine.registry.reference import Reference
from dsh.engine.requests import Image, image_key, not_pulled
from dsh.engine.scratch import remove
from dsh.engine.store import key_of
from dsh.engine.wire import Channel
from dsh.engine.worker.unpacking import Unpacker
from dsh.engine.worker.workshop import Workshop
from dsh.hints import Any
from dsh.schema.cancellation import Cancellation
from dsh.schema.errors import DshError

_DOWNLOADS_AT_ONCE = 4
_PROGRESS_STEP = 512 * 1024


def pull_image(workshop: Workshop, parameters: Mapping[str, Any], channel: Channel) -> object:
    def credentials(registry: str) -> Credentials | None:
        found = parameters["logins"].get(registry)  # an empty one means anonymous
        if found is None:
            found = channel.peer.call("credentials", registry, channel.cancellation)
        return Credentials(*found) if found else None

    reference, platform, mirror = Reference.parse(parameters["reference"]), parameters["platform"], parameters["mirror"]
    key = image_key(str(reference), platform, mirror)
    with workshop.locks.hold(key, channel.cancellation):
        if parameters["reuse"] and (known := workshop.store.result(key)):
            channel.send("cached")
            return known
        if parameters["never"] and not parameters["via"]:
            raise not_pulled(str(reference))
        with closing(RegistryClient(credentials, mirror or None, parameters["via"])) as client:
            found = client.resolve(reference, platform, channel.cancellation)
            root = _Pull(workshop, partial(client.download, reference), channel).layers(found.layers)
        pinned = reference._replace(digest=found.digest)
        image = Image(str(pinned), found.config, found.layers, root)
        # What a service holds says nothing about the registry of that name.
        for name in () if parameters["via"] else {reference, pinned, pinned._replace(tag="")}:
            workshop.store.record(image_key(str(name), platform, mirror), image)
        return image


def unpack_layers(workshop: Workshop, descriptors: list[dict[str, Any]], channel: Channel) -> Snapshot:
    """For layers that are in the store already."""

    def missing(*_: object) -> None:
        raise DshError("a layer is no longer in the store", "Try again.")

    return _Pull(workshop, missing, channel).layers(descriptors)


class _Pull:
    def __init__(self, workshop: Workshop, download: Callable[..., None], channel: Channel) -> None:
        self._workshop, self._fetch, self._channel = workshop, download, channel
        self._counting = threading.Lock()
        self._done = self._reported = self._total = 0

    def layers(self, descriptors: list[dict[str, Any]]) -> Snapshot:
        workshop = self._workshop
        digests = [descriptor["digest"] for descriptor in descriptors]
        keys = [key_of("layers", workshop.ids.name, digests[: count + 1]) for count in range(len(digests))]
        snapshot, have = Snapshot(EMPTY), 0
        while have < len(keys) and (known := workshop.store.result(keys[have])):
            snapshot, have = Snapshot.from_data(known), have + 1
        needed = {descriptor["digest"]: descriptor for descriptor in descriptors[have:]}
        self._total = sum(descriptor["size"] for descriptor in needed.values())
        with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool, self._channel.cancellation.child() as cancellation:
            downloads = {digest: pool.submit(self._download, each, cancellation) for digest, each in needed.items()}
            for key, digest in zip(keys[have:], digests[have:], strict=True):
                snapshot = self._unpack(snapshot, downloads[digest].result(), cancellation)
                workshop.store.record(key, snapshot)
        return snapshot

    def _download(self, descriptor: dict[str, Any], cancellation: Cancellation) -> str:
        def write(data: bytes) -> None:
            writer.write(data)
            self._count(len(data))

        cancellation.check()
        algorithm, _, digest = descriptor["digest"].partition(":")
        if algorithm == "sha256" and self._workshop.blobs.has(digest):
            self._count(descriptor["size"])
            return str(digest)
        with BlobWriter(self._workshop.blobs) as writer:
            self._fetch(descriptor, write, cancellation)
            return writer.finish()

    def _count(self, size: int) -> None:
        with self._counting:
            self._done += size
            if self._done - self._reported >= _PROGRESS_STEP or self._done == self._total:
                self._reported = self._done
                self._channel.send("progress", [self._done, self._total])

    def _unpack(self, below: Snapshot, digest: str, cancellation: Cancellation) -> Snapshot:
        workshop = self._workshop
        os.mkdir(staging := workshop.scratch.new_path(), 0o700)
        try:
            unpacker = Unpacker(workshop.trees, below.root, staging, cancellation)
            with workshop.blobs.open(digest) as blob:
                root = unpacker.apply(blob)
            writer = workshop.layers.writer(cancellation)
            writer.staged = unpacker.staged
            stack = workshop.layers.stack(Snapshot(root, below.base), writer)
            return Snapshot(stack.root, stack.top)
        finally:
            remove(staging)
