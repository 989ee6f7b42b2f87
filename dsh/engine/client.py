"""The engine as the rest of dsh sees it. What the store can answer is answered here, without starting the worker."""

from __future__ import annotations

import hashlib
import json
import os
import struct
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

from dsh.engine.caretaker import Caretaker
from dsh.engine.files.blobs import Blobs
from dsh.engine.files.entries import HOST, Entry, Snapshot
from dsh.engine.files.trees import Trees
from dsh.engine.head_start import HeadStart
from dsh.engine.ids import expected_mapping
from dsh.engine.output_log import OutputLog
from dsh.engine.registry import platforms
from dsh.engine.requests import TIMED_OUT, Image, Outcome, Output, Run, image_key, not_pulled
from dsh.engine.runtimes import find_runtime
from dsh.engine.scratch import Scratch
from dsh.engine.store import Store, key_of
from dsh.hints import TYPE_CHECKING, Any
from dsh.schema.cancellation import Cancellation
from dsh.schema.context import Session
from dsh.schema.errors import DshError
from dsh.schema.events import Activity
from dsh.schema.values import decode, encode

if TYPE_CHECKING:
    from dsh.engine.connection import LocalWorker
    from dsh.engine.files.host_export import HostWriter
    from dsh.engine.files.host_import import HostReader
    from dsh.engine.files.host_tools import Tools
    from dsh.engine.images.packing import Packer
    from dsh.engine.remote.content import Content
    from dsh.engine.remote.shared_cache import SharedCache
    from dsh.engine.remote.workers import Workers
    from dsh.engine.wire import Channel, Message, Peer


class Engine:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._store = Store(session.settings.store_dir)
        self._scratch = Scratch(self._store)
        self._worker: LocalWorker | None = None
        self._starting = threading.Lock()
        self.trees = Trees(self._store)
        self.blobs = Blobs(self._store, self._scratch)
        self.blobs.read_elsewhere = self._read_in_worker
        self.run_id = os.urandom(8).hex()
        self._last_hit: tuple[Run | None, Outcome | None] = None, None  # `run` follows `is_cached`
        self._content: Content | None = None
        self._far: Workers | None = None
        self._shared: SharedCache | None = None
        self.caretaker = Caretaker(session, self._store, self._local_peer)
        self.caretaker.open()
        if session.settings.engine or session.settings.cache_from or session.settings.cache_to:
            self._reach_elsewhere()

    def _reach_elsewhere(self) -> None:
        from dsh.engine.remote.content import Content

        session, settings = self._session, self._session.settings
        self._content = Content(self.trees, self.blobs, shares_host=bool(settings.engine))
        if settings.engine:
            from dsh.engine.remote.workers import Workers

            self._far = Workers(session, self.trees, self.blobs, self._content, self._credentials)
        if settings.cache_from or settings.cache_to:
            from dsh.engine.remote.shared_cache import SharedCache

            self._shared = SharedCache(session, self.trees, self.blobs)
            self._content.supplies.append(self._shared)

    @property
    def store(self) -> Store:
        return self._store

    @property
    def scratch(self) -> Scratch:
        return self._scratch

    def host_reader(self, cancellation: Cancellation) -> HostReader:
        from dsh.engine.files.host_import import HostReader

        return HostReader(self._store, self.trees, self.blobs, cancellation)

    def host_writer(self, cancellation: Cancellation) -> HostWriter:
        from dsh.engine.files.host_export import HostWriter

        return HostWriter(self.trees, self.blobs, cancellation)

    def secret_key(self, value: str) -> str:
        """Stands for a secret in cache keys. The salt keeps a key from confirming a guess anywhere else."""
        return hashlib.blake2b(encode(value), key=self._salt, digest_size=32).hexdigest()

    def fingerprint(self, value: object) -> str:
        """Tells whether plain data has changed, and without the store's salt, nothing else."""
        return hashlib.blake2b(ascii(value).encode(), key=self._salt, digest_size=6).hexdigest()

    def pull(
        self,
        reference: str,
        platform: str,
        logins: Mapping[str, Sequence[str]],
        cancellation: Cancellation,
        activity: Activity | None = None,
        via: str = "",
    ) -> Image:
        """`via` is the loopback address of a service that stands in for the registry, and is always asked."""
        policy, mirror = self._session.settings.pull, self._session.environ.get("DSH_REGISTRY_MIRROR", "")
        reuse = (policy != "always" or "@" in reference) and not via
        if activity is not None and activity.inputs is None:
            fresh = "a service stands in for the registry" if via else "" if reuse else "dsh was run with --pull always"
            activity.inputs = {"name": reference, "fresh": fresh or "the image was not in the store"}
        if reuse and not self._far and (known := self._store.result(key := image_key(reference, platform, mirror))):
            if self._has_layers([(image := Image.from_data(known)).root]):
                _mark_cached(activity)
                return image
            self.caretaker.drop_damaged(key)
        if policy == "never" and not via and not self._far:
            raise not_pulled(reference)
        if via and self._far:
            raise DshError(
                "`from --registry-service` needs the local engine", "Name a registry that the worker can reach."
            )
        parameters = {"reference": reference, "platform": platform, "mirror": mirror, "logins": logins, "reuse": reuse}
        return Image.from_data(
            self._peer().call(
                "pull", parameters | {"via": via, "never": policy == "never"}, cancellation, _reporter(activity)
            )
        )

    def forget_image(self, reference: str, platform: str) -> None:
        """The next `pull` asks the registry."""
        key = image_key(reference, platform, self._session.environ.get("DSH_REGISTRY_MIRROR", ""))
        self._store.forget(key)
        if self._far is not None:
            self._far.call("forget", key, Cancellation())

    def import_image(
        self,
        origin: object,
        read: Callable[[], tuple[dict[str, Any], list[dict[str, Any]]]],
        cancellation: Cancellation,
        activity: Activity | None = None,
    ) -> Image:
        """`read` stores an image's layers, and gives its configuration and them. It is called once per `origin`."""
        key = key_of("imported image", origin)
        if not self._far and (known := self._store.result(key)):
            _mark_cached(activity)
            return Image.from_data(known)
        config, layers = read()
        image = Image.from_data(
            ["", config, layers, self._peer().call("unpack", layers, cancellation, _reporter(None))]
        )
        if not self._far:
            self._store.record(key, image)
        return image

    def unpack_tar(
        self, archive: Entry, below: Entry, owner: tuple[int, int] | None, cancellation: Cancellation
    ) -> Entry | None:
        """A directory with an archive unpacked over it; None if the file is no archive."""
        key = key_of("unpacked tar", archive.ref, below, owner)
        if (known := self._store.result(key)) is None:
            from dsh.engine.images.tar_files import TarUnpacker

            known = TarUnpacker(self.trees, self.blobs, below, owner, cancellation).unpack(archive.ref) or []
            if self._content is None:  # or a part of it may be elsewhere
                self.remember(key, known, [Entry(*known) if known else below])
        return Entry(*known) if known else None

    def packer(self, cancellation: Cancellation) -> Packer:
        from dsh.engine.images.packing import Packer

        return Packer(self._store, self.trees, self.blobs, cancellation)

    def run(
        self, run: Run, secrets: Mapping[str, str], cancellation: Cancellation, activity: Activity | None = None
    ) -> Outcome:
        """`secrets` holds the value for each key that the request names."""
        reuse = not self._session.settings.no_cache
        asked, known = self._last_hit
        if known := (known if asked is run else None) or self._cached(run, cancellation):
            _mark_cached(activity)
            return known
        watched = activity is not None and self._session.events.watched
        parameters = self._parameters(run, secrets) | {
            "reuse": reuse,
            "watched": watched,
            "keep_failed": self._session.settings.debug,
        }
        return Outcome.from_data(self._peer().call("run", parameters, cancellation, _reporter(activity)))

    def open_step(self, run: Run, secrets: Mapping[str, str], keep_failed: bool) -> Channel:
        """As `run`, without waiting. The channel takes `signal`, `snapshot` and `keep`."""
        settings = self._session.settings
        options = {"reuse": not settings.no_cache, "watched": True, "keep_failed": keep_failed, "live": True}
        return self._peer().open("run", self._parameters(run, secrets) | options)

    def is_cached(self, run: Run) -> bool:
        self._last_hit = run, (known := self._cached(run))
        return known is not None

    def new_log(self) -> OutputLog:
        return OutputLog(self._scratch.new_path)

    def replay(self, output: Output) -> tuple[Iterator[bytes], Iterator[bytes], Iterator[bytes]]:
        """Both streams together, standard output, and standard error."""
        return self.interleaved(output), self.blobs.chunks(output.stdout), self.blobs.chunks(output.stderr)

    def open_terminal(
        self, run: Run, secrets: Mapping[str, str], size: tuple[int, int], keep: bool = False, live: bool = False
    ) -> Channel:
        """The channel takes `input`, `resize` and `signal`, gives `output`, and ends with an Outcome's data."""
        options = {"size": size, "keep": keep, "live": live}
        return self._peer().open("terminal", self._parameters(run, secrets) | options)

    def open_pipes(self, run: Run, secrets: Mapping[str, str], masked: bool = True) -> Channel:
        """The channel takes `input` and `close`, gives `started`, `stdout` and `stderr`, and ends with the status."""
        return self._peer().open("pipes", self._parameters(run, secrets) | ({} if masked else {"masked": []}))

    def open_job(
        self, name: str, options: Mapping[str, Any], run: Run | None = None, secrets: Mapping[str, str] = {}
    ) -> Channel:
        """One of the worker's jobs for services. Their modules say what the channel carries."""
        masked = [decode(each) for each in self._session.masker.secrets]
        return self._peer().open(name, {"masked": masked, **(self._parameters(run, secrets) if run else {}), **options})

    def private_network_problem(self, cancellation: Cancellation) -> str:
        return str(self._peer().call("try private network", None, cancellation))

    def pin(self, data: object, entries: Sequence[Entry]) -> str:
        """Keep plain data, and the files that it names, under an id that follows from the data."""
        self._keep(entries)
        pin_id, store = key_of(data)[:32], self._store
        with store.transaction():
            store.hold(pin_id, text := json.dumps(data))
            store.rows("INSERT OR IGNORE INTO pins VALUES (?, ?)", pin_id, text)
        return pin_id

    def recall(self, key: str) -> Any:
        """What `remember` kept, unless everything is to be done again."""
        return None if self._session.settings.no_cache else self._store.result(key)

    def remember(self, key: str, result: object, entries: Sequence[Entry]) -> None:
        """Cache plain data, and the files that it names."""
        self._keep(entries)
        self._store.record(key, result)

    def pinned(self, pin_id: str) -> Any:
        with self._store.gate():
            text = self._store.value("SELECT data FROM pins WHERE id = ?", pin_id) if pin_id.isalnum() else None
            if text is not None:
                self._store.hold(pin_id, text)
        return None if text is None else json.loads(text)

    def interleaved(self, output: Output) -> Iterator[bytes]:
        """Standard output and error, in the order that they were read."""
        streams = self.blobs.chunks(output.stdout), self.blobs.chunks(output.stderr)
        held = [memoryview(b""), memoryview(b"")]
        for (length,) in struct.iter_unpack("!i", self.blobs.read(output.order)):
            which, length = length < 0, abs(length)
            while length:
                held[which] = held[which] or memoryview(next(streams[which]))
                piece, held[which] = held[which][:length], held[which][length:]
                length -= len(piece)
                yield bytes(piece)
        for stream in streams:  # with only one of the two, no order is kept
            yield from stream

    def describe(self) -> dict[str, str]:
        return dict(self._peer().call("describe", None, Cancellation()))

    @cached_property
    def runtime(self) -> str:
        return find_runtime(self._session.environ.get("DSH_RUNTIME", "")) if self._far is None else ""

    @property
    def platform(self) -> str:
        return str(self._far.facts["platform"]) if self._far else platforms.current()

    def wait_for_workers(self, cancellation: Cancellation) -> None:
        """Asking about them waits too, but cannot be cancelled."""
        if self._far is not None:
            self._far.wait_until_started(cancellation)

    def workers_fact(self, name: str) -> Any:
        return self._far.facts[name] if self._far else None

    def tools(self, cancellation: Cancellation) -> Tools:
        """The programs of the machine where containers run."""
        from dsh.engine.files.host_tools import Tools, tools_of_this_machine

        if self._far is not None:
            return Tools.from_data(self._far.call("tools", self.run_id, cancellation))
        return tools_of_this_machine(self.trees, self.blobs, self.host_reader(cancellation), self.run_id)

    def share(self, run: Run, outcome: Outcome) -> None:
        """Offer a step's result to --cache-to."""
        if self._shared is not None and not run.nonce and outcome.status < TIMED_OUT:  # or it was killed, or never ran
            self._shared.add(self._shared_key(run), run, outcome)

    def publish_shared(self, cancellation: Cancellation) -> None:
        if self._shared is not None:
            self._shared.publish(cancellation)

    def close(self) -> None:
        if self._far is not None:
            self._far.close()
        self.caretaker.close()
        self._scratch.close()
        self._store.close()
        if self._worker is not None:
            self._worker.close()
        self._store.lease.close()

    def _keep(self, entries: Sequence[Entry]) -> None:
        """What the store names must be in it, wherever it was made."""
        self.trees.save(*entries)
        if self._content is not None:
            self._content.bring(entries, Cancellation())

    def _shared_key(self, run: Run) -> str:
        from dsh.engine.remote.shared_cache import shared_key

        return shared_key(run, self.workers_fact("ids") or expected_mapping().kind, self._session.settings.project)

    def _cached(self, run: Run, cancellation: Cancellation | None = None) -> Outcome | None:
        if self._session.settings.no_cache:
            return None
        if (stored := None if self._far else self._stored(run)) or self._shared is None or run.nonce:
            return stored
        has_secret = run.secret_env or any(mount.kind == "secret" for mount in run.mounts)
        if has_secret and not self._session.settings.cache_secrets:
            return None
        return self._shared.find(self._shared_key(run), run, cancellation or Cancellation())

    def _stored(self, run: Run) -> Outcome | None:
        if not (known := self._store.result(key := run.key(self._ids, self.runtime))):
            return None
        outcome = Outcome.from_data(known)
        output = outcome.output
        blobs = zip(output[:3], (*output[3:], 0), strict=True) if output else ()
        if all(self.blobs.looks_whole(*blob) for blob in blobs) and self._has_layers([outcome.root, *outcome.mounts]):
            return outcome
        self.caretaker.drop_damaged(key)
        return None

    def _has_layers(self, snapshots: Sequence[Snapshot | None]) -> bool:
        layers = (each.base for each in snapshots if each and each.base and not each.base.startswith(HOST))
        return all(os.path.exists(self._store.path("layers", layer)) for layer in layers)

    @cached_property
    def _ids(self) -> str:
        return expected_mapping().name

    @cached_property
    def _salt(self) -> bytes:
        return bytes(self._store.value("SELECT value FROM settings WHERE name = 'salt'"))

    def _parameters(self, run: Run, secrets: Mapping[str, str]) -> dict[str, Any]:
        if self._far is None:  # a worker elsewhere asks for what it lacks
            self._keep([snapshot.root for snapshot in run.snapshots])
        self._store.grows_unseen |= any(mount.kind == "cache" for mount in run.mounts)
        return {"run": run, "secrets": secrets, "masked": [decode(each) for each in self._session.masker.secrets]}

    def _peer(self) -> Peer | Workers:
        return self._far or self._local_peer()

    def _local_peer(self) -> Peer:
        with self._starting:
            self.caretaker.has_used_worker = True
            if self._worker is not None and self._worker.peer.lost:
                self._worker.close()
                self._worker = None
            if self._worker is None:
                from dsh.engine.connection import LocalWorker, WaitingWorker

                session, runtime = self._session, self.runtime
                with self._store.gate():
                    self._store.lease.open()  # it must outlive the worker
                ahead = session.part(HeadStart).take() if session.has_part(HeadStart) else None
                waiting = ahead or WaitingWorker(session, self._store)
                waiting.engage(runtime, self._store.lease.name, session.environ)
                self._worker = LocalWorker(waiting, {"credentials": self._credentials})
            return self._worker.peer

    def _credentials(self, registry: str, channel: Channel) -> object:
        from dsh.engine.registry.credentials import docker_credentials

        return docker_credentials(registry, self._session.environ)

    def _read_in_worker(self, digest: str) -> Iterator[bytes]:
        with (self._peer() if digest.startswith(HOST) else self._local_peer()).open("read", digest) as channel:
            yield from (message.payload for message in channel.messages())


def _mark_cached(activity: Activity | None) -> None:
    if activity is not None:
        activity.cached = True


def _reporter(activity: Activity | None) -> Callable[[Message], None]:
    def report(message: Message) -> None:
        if message.kind == "cached":
            _mark_cached(activity)
        elif activity is not None and message.kind == "progress":
            activity.advance(*message.data)
        elif activity is not None:
            activity.write(message.payload)

    return report
