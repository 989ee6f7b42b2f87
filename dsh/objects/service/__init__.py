"""Service: a Container with the command that keeps it running."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from dsh.engine.client import Engine
from dsh.objects.container import configuration
from dsh.objects.container.requests import request_for
from dsh.objects.container.state import Container
from dsh.schema.context import Context
from dsh.schema.declare import function, object_type
from dsh.schema.effects import PRIVILEGE
from dsh.schema.errors import DshError

if TYPE_CHECKING:
    from dsh.engine.wire import Channel

PARAMETERS = configuration.PARAMETERS


@object_type
class Service(NamedTuple):
    """A container and a command that keeps running, such as an MCP server. It starts when something uses it."""

    container: Container
    command: tuple[str, ...]
    privileged: bool = False
    init: bool = True

    @property
    def effects(self) -> frozenset[str]:
        return self.container.effects | ({PRIVILEGE} if self.privileged else set())


@function(
    example="container | from alpine | as-service --args sleep,60",
    flag_effects={"insecure-root-capabilities": PRIVILEGE},
)
def as_service(
    self: Container,
    ctx: Context,
    *,
    args: Sequence[str] = (),
    use_entrypoint: bool = False,
    insecure_root_capabilities: bool = False,
    expand: bool = False,
    no_init: bool = False,
) -> Service:
    """Make a Service that runs its entrypoint and default arguments, or another command.

    args: The command to run instead.
    use_entrypoint: Put the entrypoint before --args.
    no_init: Run it as PID 1, with nothing to reap orphans.
    """
    command = [self.expanded(word, expand) for word in args] or list(self.default_args)
    if use_entrypoint or not args:
        command[:0] = self.entrypoint
    if not command:
        raise DshError("the service has no command to run", "Give one with --args, or with `with-default-args`.")
    return Service(self, tuple(command), insecure_root_capabilities, not no_init)


def open_pipes(ctx: Context, service: Service) -> Channel:
    """Start a copy of its own for a caller that talks to it over its standard streams."""
    run, secrets = request_for(ctx, service.container, service.command, service.privileged)
    return ctx.session.part(Engine).open_pipes(run._replace(init=service.init), secrets)
