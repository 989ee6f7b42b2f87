"""The files that the user has agreed to load, each by its path and content."""

from __future__ import annotations

import hashlib
import json
import os

from dsh.engine.files.replacing import locked_folder, replace_file
from dsh.hints import Any
from dsh.schema.errors import DshError
from dsh.shell.files import explaining

FORMAT_VERSION = 1
_VERSIONS_KEPT = 20  # of one file, so that switching between branches does not ask again


class TrustList:
    """`{"version": 1, "files": {PATH: [SHA-256, …]}}`"""

    def __init__(self, state_dir: str) -> None:
        self._path = os.path.join(state_dir, "trust.json")

    def holds(self, path: str, content: bytes) -> bool:
        return hashlib.sha256(content).hexdigest() in self._read()["files"].get(_place(path), ())

    def add(self, path: str, content: bytes) -> None:
        digest, folder = hashlib.sha256(content).hexdigest(), os.path.dirname(self._path)
        with explaining(f"write {self._path}"):
            os.makedirs(folder, mode=0o700, exist_ok=True)
            with locked_folder(folder):
                listed = self._read()
                others = [each for each in listed["files"].get(_place(path), ()) if each != digest]
                listed["files"][_place(path)] = [*others, digest][-_VERSIONS_KEPT:]
                replace_file(self._path, json.dumps(listed, indent=1).encode(), mode=0o600)

    def _read(self) -> dict[str, Any]:
        try:
            with open(self._path, "rb") as file:
                listed = json.load(file)
            if listed["version"] > FORMAT_VERSION:
                message = f"{self._path} has format version {listed['version']}, and this dsh reads {FORMAT_VERSION}"
                raise DshError(message, "Update dsh, or run it with --no-env.")
            return {**listed, "files": dict(listed["files"])}
        except (FileNotFoundError, NotADirectoryError):
            return {"version": FORMAT_VERSION, "files": {}}
        except (OSError, ValueError, KeyError, TypeError) as error:
            hint = "Mend or delete it; dsh then asks about each project again."
            raise DshError(f"cannot read the trust list {self._path}", hint) from error


def _place(path: str) -> str:
    """A file's paths start from its folder, so a link to a trusted file from another folder is not trusted."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)
