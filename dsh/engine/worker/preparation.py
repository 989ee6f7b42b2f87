"""From a request to a sandbox description, and from what the container left to new snapshots."""

from __future__ import annotations

import errno
import os
from collections.abc import Mapping
from contextlib import ExitStack, suppress

from dsh.engine.files.edits import put
from dsh.engine.files.entries import DIRECTORY, FILE, HOST, Entry, Snapshot
from dsh.engine.files.paths import Parts, join, locate, lookup, split
from dsh.engine.files.trees import EMPTY
from dsh.engine.files.users import find_user
from dsh.engine.requests import Mount, Run
from dsh.engine.sandbox import description
from dsh.engine.sandbox.description import Overlay, Sandbox
from dsh.engine.scratch import remove
from dsh.engine.store import key_of
from dsh.engine.worker.layer_reader import LayerReader
from dsh.engine.worker.workshop import Workshop
from dsh.schema.cancellation import Cancellation
from dsh.schema.errors import DshError
from dsh.schema.values import encode

_HOSTNAME = "dsh"
_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_APT_SETTINGS = "/dev/.apt.conf"


class Writable:
    """A snapshot with a fresh upper folder."""

    def __init__(self, workshop: Workshop, snapshot: Snapshot, cancellation: Cancellation, cleanup: ExitStack) -> None:
        self._workshop, self._cancellation = workshop, cancellation
        writer = workshop.layers.writer(cancellation)
        self._stack = workshop.layers.stack(snapshot, writer)
        self._upper, work = workshop.scratch.new_path(), workshop.scratch.new_path()
        for folder in (self._upper, work):
            cleanup.callback(workshop.discard, folder)
            os.mkdir(folder, 0o700)
        self._touched = {self._upper}
        self._stubs: set[Parts] = set()
        if workshop.ids.kind != "root" and self._stack.layers and self._stack.layers[-1].id.startswith(HOST):
            self._own_folders(self._upper, self._stack.root, 2)
        self.root = writer.set_attributes(self._upper, self._stack.root)
        upper, work = (os.path.relpath(folder, workshop.store.root) for folder in (self._upper, work))
        self.overlay = Overlay(lower=self._stack.folders, upper=upper, work=work)

    def expect_mount_point(self, parts: Parts) -> None:
        """The runtime makes what is missing, and that must not stay in the result."""
        entry: Entry | None = self.root
        for depth, name in enumerate(parts):
            entry = self._workshop.trees.list(entry).get(name)
            if entry is None:
                self._stubs.add(parts[: depth + 1])
                self._touched.update(self._upper + join(parts[: above + 1]) for above in range(depth))

    def result(self) -> Snapshot | None:
        for parts in sorted(self._stubs, key=len, reverse=True):
            self._remove_stub(parts)
        reader = LayerReader(self._workshop.trees, self._workshop.ids, self._cancellation)
        try:
            root = reader.read(self._upper, self.root, self._touched)
        except OSError as error:
            if error.errno != errno.ENAMETOOLONG:
                raise
            hint = "Have the command remove its most deeply nested folders before it ends."
            raise DshError("the command left a path that is too long to keep", hint) from error
        if root == self.root:
            return None
        return Snapshot(root, self._workshop.layers.add(self._upper, self._stack, root, reader.weight, reader.files).id)

    def result_so_far(self) -> Snapshot | None:
        """While the container runs. The layer is a copy, which the container cannot change."""
        from copy import copy

        from dsh.engine.worker.layer_copier import LayerCopier

        frozen = copy(self)
        frozen._upper = self._workshop.scratch.new_path()
        frozen._touched = {frozen._upper + path.removeprefix(self._upper) for path in self._touched}
        try:
            LayerCopier(self._cancellation).copy(self._upper, frozen._upper)
            return frozen.result()
        finally:
            self._workshop.discard(frozen._upper)

    def _remove_stub(self, parts: Parts) -> None:
        path = self._upper + join(parts)
        if os.path.realpath(path) == path:  # the command may have put a link on the way
            with suppress(OSError):
                if os.path.isdir(path):
                    os.rmdir(path)
                elif os.path.isfile(path) and not os.path.getsize(path):
                    os.unlink(path)

    def _own_folders(self, folder: str, directory: Entry, depth: int) -> None:
        """The host's folders belong to an id that is not mapped, so overlay cannot copy them up on a write."""
        for name, entry in self._workshop.trees.list(directory).items():
            if entry.kind == DIRECTORY:
                os.mkdir(path := f"{folder}/{name}")
                self._touched.add(path)
                if depth > 1 and name == "local":
                    self._own_folders(path, entry, depth - 1)
                os.chmod(path, entry.mode)


class Preparation:
    """One container's files. `cleanup` holds its scratch folders and locks."""

    def __init__(self, workshop: Workshop, run: Run, cancellation: Cancellation, cleanup: ExitStack) -> None:
        self._workshop, self._run, self._cancellation, self._cleanup = workshop, run, cancellation, cleanup
        self._root = Writable(workshop, run.root, cancellation, cleanup)
        self._writables = {
            mount.path: Writable(workshop, mount.source, cancellation, cleanup)
            for mount in run.mounts
            if mount.source and mount.kind in ("directory", "file")
        }

    def describe(self, secrets: Mapping[str, str], terminal: tuple[int, int] | None = None) -> Sandbox:
        run, workshop = self._run, self._workshop
        single = workshop.ids.kind == "single"
        self._check_workdir()
        view = self._view()
        user = find_user(workshop.trees, workshop.blobs, view, run.user)
        if not single and not workshop.ids.holds(user.uid, user.gid):
            raise DshError(
                f"user {run.user} is outside your subordinate id range", "Widen it in /etc/subuid and subgid."
            )
        env = {"PATH": _DEFAULT_PATH, "HOME": user.home}
        env |= {"TERM": "xterm"} if terminal else {}
        env |= {"APT_CONFIG": _APT_SETTINGS} if single else {}
        env |= dict([*run.env, *run.volatile_env, *((name, secrets[key]) for name, key in run.secret_env)])
        if any("\0" in text for text in (*run.args, *env, *env.values())):
            raise DshError("an argument or variable holds a NUL byte", "Pass binary data in a file, or by --stdin.")
        if bad := [name for name in env if not name or "=" in name]:
            raise DshError(f"{bad[0]!r} cannot name a variable", "Remove it, and use a name without `=`.")
        mounts = self._mounts(view, secrets)
        if single:  # apt checks that it has left root, which a pretended change of user cannot show
            mounts.append({"target": _APT_SETTINGS, "kind": "file", "content": b'APT::Sandbox::User "root";\n'})
        return Sandbox(
            args=[encode(word) for word in run.args],
            env={encode(name): encode(value) for name, value in env.items()},
            workdir=run.workdir,
            uid=user.uid,
            gid=user.gid,
            groups=[] if single else [gid for gid in user.groups if workshop.ids.holds(0, gid)],
            hostname=_HOSTNAME,
            root=self._root.overlay,
            mounts=mounts,
            network=run.network,
            privileged=run.privileged,
            init=run.init,
            terminal=terminal,
            single_id=single,
            runtime=workshop.runtime,
        )

    def results(self) -> tuple[Snapshot | None, list[Snapshot | None]]:
        writables = [self._writables.get(mount.path) for mount in self._run.mounts]
        return self._root.result(), [writable.result() if writable else None for writable in writables]

    def results_so_far(self) -> tuple[Snapshot | None, list[Snapshot | None]]:
        writables = [self._writables.get(mount.path) for mount in self._run.mounts]
        return self._root.result_so_far(), [writable.result_so_far() if writable else None for writable in writables]

    def _check_workdir(self) -> None:
        """A missing one is made as the container starts. This names the plain cases where it cannot be."""
        workdir = self._run.workdir
        holders = [mount for mount in self._run.mounts if (workdir + "/").startswith(mount.path + "/")]
        holder = max(holders, key=lambda mount: len(mount.path), default=None)
        if holder and holder.kind != "directory":
            return
        entry = (self._writables[holder.path] if holder else self._root).root
        for name in split(workdir.removeprefix(holder.path if holder else "")):
            found = self._workshop.trees.list(entry).get(name)
            if found is None and holder and holder.read_only:
                raise DshError(f"the workdir {workdir} is missing from a read-only mount", "Make it before mounting.")
            if found is not None and found.kind == FILE:
                raise DshError(f"the workdir {workdir} is not a directory", "Choose another with `with-workdir`.")
            if found is None or found.kind != DIRECTORY:
                return
            entry = found

    def _view(self) -> Entry:
        """The root as the container sees it, as far as /etc goes."""
        trees, view = self._workshop.trees, self._root.root
        for mount in self._run.mounts:
            if mount.path in self._writables and split(mount.path)[0] == "etc":
                root = self._writables[mount.path].root
                view = put(
                    trees, view, split(mount.path), root if mount.kind == "directory" else _only(trees.list(root))
                )
        return view

    def _mounts(self, view: Entry, secrets: Mapping[str, str]) -> list[description.Mount]:
        trees = self._workshop.trees
        volumes = self._volumes()
        mounts = [self._mount(mount, volumes, secrets) for mount in self._run.mounts]
        taken = {mount.path for mount in self._run.mounts}
        for path, content in _network_files(self._run.network).items():
            place = locate(trees, view, path)
            if join(place.parts) not in taken and (place.entry is None or place.entry.kind == FILE):
                taken.add(join(place.parts))
                mounts.append({"target": join(place.parts), "kind": "file", "content": content})
        mounts.sort(key=lambda mount: len(split(mount["target"])))
        for path in ("/proc", "/sys", "/dev"):
            if (entry := lookup(trees, view, split(path))) and entry.kind != DIRECTORY:
                raise DshError(f"the container's {path} is not a directory", f"Remove it: `without-file {path}`.")
            self._root.expect_mount_point(split(path))
        for target in taken:
            above = max((path for path in taken if target.startswith(path + "/")), key=len, default="")
            if holder := self._writables.get(above) if above else self._root:
                holder.expect_mount_point(split(target[len(above) :]))
        return mounts

    def _mount(self, mount: Mount, volumes: dict[str, str], secrets: Mapping[str, str]) -> description.Mount:
        target = mount.path
        if mount.kind == "cache":
            return {"target": target, "kind": "bind", "source": volumes[target]}
        if mount.kind == "temp":
            return {"target": target, "kind": "tmpfs", "size": mount.size}
        if mount.kind == "secret":
            uid, gid = mount.owner if self._workshop.ids.holds(*mount.owner) else (0, 0)
            content, mode = encode(secrets[mount.name]), mount.mode
            return {
                "target": target,
                "kind": "file",
                "content": content,
                "mode": mode,
                "owner": (uid, gid),
                "read_only": True,
            }
        writable = self._writables[target]
        described = description.Mount(
            target=target, kind="overlay", overlay=writable.overlay, read_only=mount.read_only
        )
        if mount.kind == "file":
            described["source"] = next(iter(self._workshop.trees.list(writable.root)))
        return described

    def _volumes(self) -> dict[str, str]:
        """Each cache mount's folder. Volumes are locked in the order of their names, and once each."""
        users: dict[str, list[Mount]] = {}
        for mount in self._run.mounts:
            if mount.kind == "cache":
                name = key_of(mount.name, _first_content(mount).identity, self._workshop.ids.name)[:32]
                users.setdefault(name, []).append(mount)
        folders: dict[str, str] = {}
        for name, mounts in sorted(users.items()):
            strictest = min(mounts, key=lambda mount: ("LOCKED", "PRIVATE", "SHARED").index(mount.sharing))
            folders |= dict.fromkeys((mount.path for mount in mounts), self._volume(name, strictest))
        return folders

    def _volume(self, name: str, mount: Mount) -> str:
        workshop = self._workshop
        if mount.sharing == "PRIVATE":
            number = self._cleanup.enter_context(workshop.locks.hold_first_free(name))
            name += f"-{number}" if number else ""
        else:
            self._cleanup.enter_context(workshop.locks.hold(name, self._cancellation, shared=mount.sharing == "SHARED"))
        folder = workshop.store.path("volumes", name)
        if not os.path.exists(folder):
            draft = workshop.scratch.new_path()
            self._cleanup.callback(remove, draft)
            os.mkdir(draft, 0o700)
            workshop.layers.writer(self._cancellation).write(f"{draft}/files", None, _first_content(mount))
            with suppress(OSError):  # another step has just made it
                os.rename(draft, folder)
        return f"volumes/{name}/files"


def _first_content(cache: Mount) -> Entry:
    return cache.source.root if cache.source else EMPTY._replace(uid=cache.owner[0], gid=cache.owner[1])


def _only(tree: Mapping[str, Entry]) -> Entry:
    return next(iter(tree.values()))


def _network_files(network: str) -> dict[str, bytes]:
    def from_host(path: str) -> bytes:
        with suppress(OSError), open(path, "rb") as file:
            return file.read() if network == "host" else b""
        return b""

    hosts = from_host("/etc/hosts") or b"127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost"
    return {
        "/etc/hostname": f"{_HOSTNAME}\n".encode(),
        "/etc/hosts": hosts.rstrip() + f"\n127.0.1.1\t{_HOSTNAME}\n".encode(),
        "/etc/resolv.conf": from_host("/etc/resolv.conf"),
    }
