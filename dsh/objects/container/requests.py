"""From a Container to a request that the engine can run, and back."""

from __future__ import annotations

from collections.abc import Sequence

from dsh.engine import requests
from dsh.engine.requests import Outcome, Run
from dsh.objects.container.state import Container
from dsh.objects.secret.values import Secret, keyed_value
from dsh.schema.context import Context
from dsh.schema.effects import HOST_NETWORK
from dsh.syntax.quoting import quote


def request_for(
    ctx: Context, container: Container, args: Sequence[str], privileged: bool
) -> tuple[Run, dict[str, str]]:
    """A request to run a command, and the values of the secrets that it names."""
    values: dict[str, str] = {}

    def key_for(secret: Secret) -> str:
        key, value = keyed_value(ctx, secret)
        while values.setdefault(key, value) != value:  # two secrets may share a --cache-key
            key += "+"
        return key

    # Another caller must not be able to poison the user's cache volumes or, by a variable outside the key, steps.
    unkeyed = {} if ctx.caller.scope else container.volatile_env
    env = {**container.env, **container.volatile_env} if ctx.caller.scope else container.env
    mounts = [
        requests.Mount(
            mount.path,
            mount.kind,
            mount.source,
            mount.read_only,
            key_for(mount.secret) if mount.secret else mount.key + ctx.caller.scope,
            mount.sharing,
            mount.size,
            mount.owner,
            mount.mode,
        )
        for mount in container.mounts
    ]
    run = Run(
        container.root,
        list(args),
        env=sorted(env.items()),
        workdir=container.absolute("."),
        user=container.user,
        mounts=mounts,
        secret_env=[(name, key_for(secret)) for name, secret in sorted(container.secret_env.items())],
        volatile_env=sorted(unkeyed.items()),
        network=_network(ctx, args),
        privileged=privileged,
    )
    return run, values


def _network(ctx: Context, args: Sequence[str]) -> str:
    network = ctx.session.settings.network
    if network == "host" and not ctx.session.policy.permits(ctx.caller, HOST_NETWORK, " ".join(map(quote, args))):
        return "none"
    return network


def after(container: Container, outcome: Outcome) -> Container:
    mounts = tuple(
        mount._replace(source=changed) if changed else mount
        for mount, changed in zip(container.mounts, outcome.mounts, strict=True)
    )
    return container._replace(root=outcome.root or container.root, mounts=mounts)
