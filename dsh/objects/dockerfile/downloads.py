"""ADD's sources that are URLs. They go through `http` and `git`, so the caller's policy covers them."""

from __future__ import annotations

import posixpath
import re

from dsh.engine.files.entries import Entry
from dsh.hints import TYPE_CHECKING
from dsh.schema.errors import DshError

if TYPE_CHECKING:
    from dsh.objects.dockerfile.building import Build


def is_repository(source: str) -> bool:
    return bool(re.match(r"git://|ssh://|[\w.-]+@[\w.-]+:|https?://[^#]*\.git(#|$)", source))


def is_remote(source: str) -> bool:
    return source.startswith(("http://", "https://")) or is_repository(source)


def download(build: Build, url: str, checksum: str) -> tuple[str, Entry]:
    """A file's name, and the file."""
    from urllib.parse import unquote, urlsplit

    ctx = build.ctx
    file = ctx.evaluate(ctx.build(None, "http", {"url": url, "checksum": checksum or None, "permissions": 0o600}))
    name = posixpath.basename(unquote(urlsplit(url).path))
    return "__unnamed__" if name in ("", ".", "..") else name, file.entry


def clone(build: Build, address: str, checksum: str, keep_git_dir: bool) -> Entry:
    ctx = build.ctx
    url, _, fragment = address.partition("#")
    name, _, folder = fragment.partition(":")
    over_ssh = not url.startswith(("http://", "https://", "git://"))
    repository = ctx.build(None, "git", {"url": url, "ssh-auth-socket": build.inputs.ssh if over_ssh else None})
    ref = ctx.build(repository, "ref", {"name": name}) if name else ctx.build(repository, "head")
    if checksum and not (commit := str(ctx.call(ref, "commit"))).startswith(checksum.lower()):
        raise DshError(f"{name or 'HEAD'} is commit {commit}, not {checksum}", "Update --checksum if that is right.")
    tree = ctx.build(ref, "tree", {"discard-git-dir": not keep_git_dir})
    return ctx.evaluate(ctx.build(tree, "directory", {"path": folder}) if folder else tree).root  # type: ignore[no-any-return]
