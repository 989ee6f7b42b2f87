"""Start a Container, empty or from an image."""

from __future__ import annotations

from typing import Any

from dsh.engine.client import Engine
from dsh.engine.files.entries import Snapshot
from dsh.engine.files.trees import EMPTY
from dsh.engine.registry import platforms
from dsh.engine.registry.reference import Reference, canonical_registry
from dsh.objects.container.state import Container, HealthcheckConfig, Port, without
from dsh.objects.durations import duration_text
from dsh.objects.scalars import Platform
from dsh.objects.secret.values import Secret, reveal
from dsh.schema.context import Context
from dsh.schema.declare import Lazy, conversion, function
from dsh.schema.effects import HOST_NETWORK, SECRETS
from dsh.schema.errors import DshError, Refused

_PUBLIC_REGISTRIES = (
    "docker.io",
    "gcr.io",
    "ghcr.io",
    "mcr.microsoft.com",
    "public.ecr.aws",
    "quay.io",
    "registry.k8s.io",
)
PARAMETERS = {"address": "The registry, such as ghcr.io, or the address of an image in it."}


@function(example="container | from alpine | with-exec echo hi | stdout", output="hi")
def container(ctx: Context, *, platform: Platform | None = None) -> Container:
    """Start an empty Container. `from` fills it from an image.

    platform: Which of an image's variants to use.
    """
    return Container(Snapshot(EMPTY), platform or platforms.current())


@function(name="from", example="container | from alpine | exists /bin/sh", output="true", step=True)
def from_image(self: Container, ctx: Context, address: str) -> Container:
    """Take an image's files and configuration. It is pulled only if it is not in the store.

    address: Such as alpine, node:22 or ghcr.io/owner/app@sha256:….
    """
    reference = Reference.parse(address)
    policy, action = ctx.session.policy, f"from {reference}"
    if reference.registry not in _PUBLIC_REGISTRIES and not policy.permits(ctx.caller, HOST_NETWORK, action):
        message = (
            f"`from` would reach {reference.registry} from the host's network, which the {ctx.caller.kind} may not do"
        )
        raise Refused(message, f"`dsh --allow {HOST_NETWORK}` permits it.")
    logins: dict[str, tuple[str, ...]] = {
        registry: (username, reveal(ctx, secret).rstrip("\r\n"))
        for registry, (username, secret) in self.logins.items()
        if registry == reference.registry
    }
    if ctx.caller.scope and SECRETS not in ctx.session.settings.allow:
        logins.setdefault(reference.registry, ())  # not the user's own
    image = ctx.session.part(Engine).pull(str(reference), self.platform, logins, ctx.cancellation, ctx.activity)
    mounts = tuple(mount for mount in self.mounts if not mount.hidden)
    try:
        configured = _configured(self, image.config.get("config") or {})
    except (AttributeError, TypeError, ValueError) as error:
        raise DshError(f"the configuration of {address} is malformed", "Rebuild or push the image again.") from error
    return configured._replace(root=image.root, mounts=mounts, image=image.reference, status=0, output=None)


def _configured(container: Container, config: dict[str, Any]) -> Container:
    ports = {}
    for name in config.get("ExposedPorts") or ():
        number, _, protocol = name.partition("/")
        if number.isdecimal() and protocol.upper() in ("", "TCP", "UDP"):
            ports[f"{number}/{protocol.lower() or 'tcp'}"] = Port(int(number), protocol.upper() or "TCP")
    return container._replace(
        env={**container.env, **dict(pair.partition("=")[::2] for pair in config.get("Env") or ())},
        workdir=str(config.get("WorkingDir") or container.workdir),
        user=str(config.get("User") or container.user),
        entrypoint=tuple(map(str, config.get("Entrypoint") or ())),
        default_args=tuple(map(str, config.get("Cmd") or ())),
        labels={**container.labels, **{name: str(value) for name, value in (config.get("Labels") or {}).items()}},
        ports={**container.ports, **ports},
        healthcheck=_healthcheck(config.get("Healthcheck") or {}),
    )


def _healthcheck(check: dict[str, Any]) -> HealthcheckConfig | None:
    kind, *command = check.get("Test") or ["NONE"]
    names = ("Interval", "Timeout", "StartPeriod", "StartInterval")
    every, limit, grace, early = (duration_text(int(check.get(name) or 0)) for name in names)
    retries = int(check.get("Retries") or 0)
    return (
        HealthcheckConfig(tuple(command), kind == "CMD-SHELL", every, limit, grace, early, retries) if command else None
    )


@conversion
def container_from_text(ctx: Context, text: str) -> Lazy[Container]:
    return ctx.build(ctx.build(None, "container"), "from", {"address": text})


@function(example="container | from alpine | image-ref")
def image_ref(self: Container, ctx: Context) -> str:
    """The address of the image that it came from, with its digest."""
    if not self.image:
        raise DshError("this container did not come from an image", "Call `image-ref` after `from`.")
    return self.image


def _registry_of(address: str) -> str:
    host = address.split("://")[-1].partition("/")[0]
    is_host = "." in host or host.partition(":")[0] == "localhost" or ("/" in address and ":" in host)
    return canonical_registry(host if is_host else "docker.io")


@function(example="container | with-registry-auth ghcr.io me env://TOKEN")
def with_registry_auth(self: Container, ctx: Context, address: str, username: str, secret: Secret) -> Container:
    """Log in to a registry, for this Container only.

    username: The account's name.
    secret: Its password or token.
    """
    return self._replace(logins={**self.logins, _registry_of(address): (username, secret)})


@function(example="container | with-registry-auth ghcr.io me env://TOKEN | without-registry-auth ghcr.io")
def without_registry_auth(self: Container, ctx: Context, address: str) -> Container:
    """Forget a registry's login."""
    return self._replace(logins=without(self.logins, _registry_of(address)))
