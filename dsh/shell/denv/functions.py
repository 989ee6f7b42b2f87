"""The functions that turn an Env into `.denv` text and back."""

from __future__ import annotations

from dsh.objects.env import Env
from dsh.schema.context import Context
from dsh.schema.declare import function


@function(example="env | with-string-input greeting hello | inputs | name", output="greeting")
def env(ctx: Context, *, privileged: bool = False, writable: bool = False) -> Env:
    """Start an Env.

    privileged: Let a model also call the top-level functions.
    writable: Let a model declare outputs of its own.
    """
    return Env(privileged=privileged, writable=writable)
