"""The sources of bindings: `.denv` files, `.env` files, the host's environment and `-e`."""

from __future__ import annotations

import os
from collections.abc import Mapping

from dsh.hints import NamedTuple
from dsh.objects.dotenv_format import expand_all, read_entries
from dsh.schema.context import Context, Session
from dsh.shell.denv.document import Document, read_document
from dsh.shell.denv.location import is_dotenv
from dsh.shell.files import explaining
from dsh.shell.variables import DOTENV, FILE
from dsh.syntax.source import decode_source, read_whole


class Layer(NamedTuple):
    origin: str
    label: str  # as `.env` shows it
    path: str = ""
    document: Document | None = None
    texts: Mapping[str, str] = {}

    @property
    def names(self) -> list[str]:
        return [entry.name for entry in self.document.entries] if self.document else list(self.texts)


def label_of(ctx: Context, path: str) -> str:
    relative = os.path.relpath(path, ctx.cwd)
    return relative if len(relative) < len(path) else path


class _Pipes(dict[str, bytes]):
    """What each pipe gave, as in `--env-file <(…)`: `.cd` and `.load` read the layers again."""

    def __init__(self, session: Session) -> None:
        super().__init__()


def read_bytes(ctx: Context, path: str) -> bytes:
    pipes = ctx.session.part(_Pipes)
    if path in pipes:
        return pipes[path]
    with explaining(f"read {label_of(ctx, path)}"), open(path, "rb") as file:
        content = read_whole(file)
        if not file.seekable():
            pipes[path] = content
    return content


def file_layer(ctx: Context, path: str, content: bytes, host: Mapping[str, str], cache_folder: str | None) -> Layer:
    """Raises a `.denv` file's first error. A `.env` belongs to other tools too, so its bad lines only warn."""
    label = label_of(ctx, path)
    source = decode_source(label, content)
    if not is_dotenv(path, source.text):
        return Layer(FILE, label, path, read_document(source, ctx.registry, cache_folder))
    entries, bad_lines = read_entries(source)
    if bad_lines:
        more = f" and {len(bad_lines) - 1} more" if len(bad_lines) > 1 else ""
        ctx.events.notice(f"{label}:{bad_lines[0]}: skipped this line{more}: it is not NAME=value. Check its quotes.")
    return Layer(DOTENV, label, path, texts=expand_all(entries, host.get))
