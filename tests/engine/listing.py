"""One way to describe a tree, whether it is recorded, on disk or seen from inside a container."""

import inspect
import json

from dsh.engine.files.entries import DIRECTORY, unpack_xattrs


def list_folder(root):
    """Each path's kind, mode, owner, content and xattrs; and the groups of hard links."""
    import hashlib
    import os
    import stat

    kinds = {stat.S_IFREG: "f", stat.S_IFDIR: "d", stat.S_IFLNK: "l", stat.S_IFIFO: "p"}
    listing, inodes = {}, {}
    for parent, folders, files in os.walk(root):
        for path in (os.path.join(parent, name) for name in folders + files):
            info, name = os.lstat(path), os.path.relpath(path, root)
            kind = kinds.get(stat.S_IFMT(info.st_mode), "device")
            content = os.readlink(path) if kind == "l" else ""
            if kind == "f":
                with open(path, "rb") as file:
                    content = hashlib.sha256(file.read()).hexdigest()
                inodes.setdefault((info.st_dev, info.st_ino), []).append(name)
            names = [key for key in os.listxattr(path) if key.startswith("user.")] if kind in "fd" else []
            xattrs = {key: os.getxattr(path, key).hex() for key in names}
            listing[name] = [kind, stat.S_IMODE(info.st_mode), info.st_uid, info.st_gid, content, xattrs]
    return [listing, sorted(sorted(names) for names in inodes.values() if len(names) > 1)]


def seen_inside(container, root):
    """The container must have python3."""
    program = f"import json\n{inspect.getsource(list_folder)}\nprint(json.dumps(list_folder({root!r})))"
    return json.loads(container.with_exec(args=["python3", "-ISX", "utf8", "-c", program]).stdout())


def recorded(container, folder):
    return {
        path.removeprefix(f"{folder}/"): [
            entry.kind,
            entry.mode,
            entry.uid,
            entry.gid,
            "" if entry.kind == DIRECTORY else entry.ref,
            {name: value.hex() for name, value in unpack_xattrs(entry.xattrs).items()},
        ]
        for path, entry in container.tree().items()
        if path.startswith(f"{folder}/")
    }


def owned_by_root(listing):
    return {path: [*fields[:2], 0, 0, *fields[4:]] for path, fields in listing.items()}
