"""Put the user's terminal inside a Container."""

from __future__ import annotations

from collections.abc import Sequence

from dsh.engine.client import Engine
from dsh.engine.requests import Outcome
from dsh.objects.container.editor import ContainerEditor
from dsh.objects.container.requests import after, request_for
from dsh.objects.container.state import Container
from dsh.schema.context import Context
from dsh.schema.errors import DshError


def open_shell(
    ctx: Context, container: Container, command: Sequence[str] = (), privileged: bool = False, keep: bool = False
) -> Container:
    console = ctx.session.console
    if console is None:
        raise DshError("`terminal` needs a terminal, and dsh is not on one", "Use `with-exec` to run a command.")
    command = command or container.terminal_command
    if not command:
        command = ["bash"] if ContainerEditor(ctx, container).exists("/bin/bash", None, follow=True) else ["sh"]
    run, secrets = request_for(ctx, container, command, privileged or container.terminal_privileged)
    with console.attached() as screen:
        channel = ctx.session.part(Engine).open_terminal(run, secrets, screen.size(), keep)
        with channel, ctx.cancellation.on_cancel(channel.cancel):
            screen.forward(lambda keys: channel.send("input", payload=keys), lambda size: channel.send("resize", size))
            for message in channel.messages():
                screen.write(message.payload)
    outcome = Outcome.from_data(channel.result)
    if outcome.status in (126, 127) and not screen.typed:
        cause = f"`{command[0]}` could not run in this container"
        raise DshError(cause, "Name another with --cmd.", status=outcome.status)
    return after(container, outcome)
