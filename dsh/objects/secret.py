"""Secret: a handle to a value that is looked up only when it is used."""

from __future__ import annotations

import re
import threading
from typing import NamedTuple

from dsh.engine.client import Engine
from dsh.objects.fields import fields
from dsh.schema.context import Context, Session
from dsh.schema.convert import host_path
from dsh.schema.declare import Lazy, conversion, function, object_type
from dsh.schema.effects import REVEAL, SECRETS
from dsh.schema.errors import DshError
from dsh.schema.values import Revealed, decode, encode

_REFERENCE = re.compile(r"(env|file):(?://)?(.+?)(?:\?cacheKey=(.*))?", re.DOTALL)


@object_type
class Secret(NamedTuple):
    """A reference to a value that is kept out of results, logs and the store."""

    uri: str
    place: str  # a variable's name or a file's full path
    cache_key: str = ""


class SecretValues:
    """Each secret that this process has looked up."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._lock = threading.Lock()
        self._values: dict[str, str] = {}

    def value(self, secret: Secret) -> str:
        with self._lock:
            if secret.place not in self._values:
                self._values[secret.place] = value = self._look_up(secret)
                self._session.masker.add(encode(value))
            return self._values[secret.place]

    def _look_up(self, secret: Secret) -> str:
        if secret.uri.startswith("env:"):
            if secret.place not in self._session.environ:
                raise DshError(f"the secret {secret.uri} is not set", f"Export {secret.place} before starting dsh.")
            return self._session.environ[secret.place]
        try:
            with open(secret.place, "rb") as file:
                return decode(file.read(1 << 20))
        except OSError as error:
            raise DshError(f"cannot read the secret {secret.uri}: {error.strerror}", "Check its path.") from error


def reveal(ctx: Context, secret: Secret) -> str:
    return ctx.session.part(SecretValues).value(secret)


def keyed_value(ctx: Context, secret: Secret) -> tuple[str, str]:
    """What stands for the secret in a cache key, and its value."""
    value = reveal(ctx, secret)
    identity = f"key {ctx.session.settings.project!r} {secret.cache_key}" if secret.cache_key else f"value {value}"
    return ctx.session.part(Engine).secret_key(identity), value


@function(example="secret env://TOKEN | uri", output="env://TOKEN", effects=[SECRETS])
def secret(ctx: Context, uri: str, *, cache_key: str = "") -> Secret:
    """Refer to a secret. Nothing is looked up until it is used.

    uri: env://NAME or file://PATH.
    cache_key: Steps rerun when this changes, rather than when the value does.
    """
    match = _REFERENCE.fullmatch(f"env://{uri}" if uri.isidentifier() else uri)
    if match is None:
        raise DshError("that is not a secret reference", "Write env://NAME or file://PATH, never the value itself.")
    scheme, rest, key = match.groups()
    return Secret(f"{scheme}://{rest}", rest if scheme == "env" else host_path(ctx, rest), cache_key or key or "")


@conversion
def secret_from_text(ctx: Context, text: str) -> Lazy[Secret]:
    return ctx.build(None, "secret", {"uri": text})


@function(example="_printf hunter2 > key; secret file://key | plaintext", output="hunter2", effects=[REVEAL])
def plaintext(self: Secret, ctx: Context) -> Revealed:
    """Its value. Nothing else reveals it."""
    return Revealed(reveal(ctx, self))


FIELDS = fields("Secret", "secret env://TOKEN", ("uri", "String", "Its reference.", "env://TOKEN"))
