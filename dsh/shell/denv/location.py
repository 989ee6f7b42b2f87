"""Which .denv file a folder uses."""

from __future__ import annotations

import os

_PROJECT_FILES = (".denv", ".denv.local", ".env")


def project_folder(folder: str) -> str:
    """The nearest folder upwards with a bindings file, looking no higher than the git root; else `folder` itself."""
    candidate = folder
    while not any(os.path.isfile(os.path.join(candidate, name)) for name in _PROJECT_FILES):
        parent = os.path.dirname(candidate)
        if parent == candidate or os.path.exists(os.path.join(candidate, ".git")):
            return folder
        candidate = parent
    return candidate


def default_file(folder: str) -> str:
    """The project's .denv, as a path from `folder`."""
    return os.path.relpath(os.path.join(project_folder(folder), ".denv"), folder)
