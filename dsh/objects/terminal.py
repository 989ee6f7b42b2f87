"""Open a Container or Directory on the user's own terminal."""

from __future__ import annotations

from collections.abc import Sequence

from dsh.engine.client import Engine
from dsh.engine.requests import Outcome
from dsh.objects.container import configuration, images, mounts
from dsh.objects.container.editor import ContainerEditor
from dsh.objects.container.execution import request_for
from dsh.objects.container.state import Container
from dsh.objects.directory.state import Directory
from dsh.schema.context import Context
from dsh.schema.declare import function
from dsh.schema.effects import INTERACT, PRIVILEGE
from dsh.schema.errors import DshError

PARAMETERS = configuration.PARAMETERS | {"cmd": "What to run, if not a shell."}
_OPTIONS = {
    "effects": [INTERACT],
    "flag_effects": {"insecure-root-capabilities": PRIVILEGE},
    "eager": True,
    "fresh": True,
}


def _open(ctx: Context, container: Container, command: Sequence[str], privileged: bool) -> None:
    console = ctx.session.console
    if console is None:
        raise DshError("`terminal` needs a terminal, and dsh is not on one", "Use `with-exec` to run a command.")
    command = command or container.terminal_command
    if not command:
        command = ["bash"] if ContainerEditor(ctx, container).exists("/bin/bash", None, follow=True) else ["sh"]
    run, secrets = request_for(ctx, container, command, privileged or container.terminal_privileged)
    with console.attached() as screen:
        channel = ctx.session.part(Engine).open_terminal(run, secrets, screen.size())
        with channel, ctx.cancellation.on_cancel(channel.cancel):
            screen.forward(lambda keys: channel.send("input", payload=keys), lambda size: channel.send("resize", size))
            for message in channel.messages():
                screen.write(message.payload)
    if (status := Outcome.from_data(channel.result).status) in (126, 127) and not screen.typed:
        raise DshError(f"`{command[0]}` could not run in this container", "Name another with --cmd.", status=status)


@function(name="terminal", example="container | from alpine | terminal --cmd true", **_OPTIONS)
def container_terminal(
    self: Container, ctx: Context, *, cmd: Sequence[str] = (), insecure_root_capabilities: bool = False
) -> Container:
    """Open a shell in it. What you change there is thrown away."""
    _open(ctx, self, cmd, insecure_root_capabilities)
    return self


@function(name="terminal", example="directory | terminal --cmd true", **_OPTIONS)
def directory_terminal(
    self: Directory,
    ctx: Context,
    *,
    container: Container | None = None,
    cmd: Sequence[str] = (),
    insecure_root_capabilities: bool = False,
) -> Directory:
    """Open a shell with it mounted at /src. What you change there is thrown away.

    container: Where the shell comes from, if not alpine.
    """
    container = container or images.from_image(images.container(ctx), ctx, "alpine")
    container = mounts.with_mounted_directory(container, ctx, "/src", self)._replace(workdir="/src")
    _open(ctx, container, cmd, insecure_root_capabilities)
    return self
