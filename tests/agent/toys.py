"""A toy schema that needs no engine: containers are tables of files."""

from __future__ import annotations

from typing import NamedTuple

from dsh.schema.context import Context
from dsh.schema.declare import conversion, function, object_type
from dsh.schema.effects import HOST_READ, INTERACT, REVEAL, SECRETS
from dsh.schema.errors import CommandFailed, DshError
from dsh.schema.values import Revealed, Value


@object_type
class Container(NamedTuple):
    """Files, and what the last command said."""

    files: tuple[tuple[str, str], ...] = ()
    output: str = ""


@object_type
class File(NamedTuple):
    """Some text."""

    text: str


@object_type
class Secret(NamedTuple):
    """A variable of the host."""

    name: str


@function()
def container(ctx: Context) -> Container:
    """An empty container."""
    return Container()


@function()
def with_new_file(self: Container, ctx: Context, path: str, contents: str, *, repeat_count: int = 1) -> Container:
    """Add a file.

    repeat_count: How often to write the contents.
    """
    return Container((*self.files, (path, contents * repeat_count)))


@function()
def with_file(self: Container, ctx: Context, path: str, source: File) -> Container:
    """Copy a file in."""
    return Container((*self.files, (path, source.text)))


@function()
def with_secret(self: Container, ctx: Context, secret: Secret) -> Container:
    """Give the container a secret."""
    return self


@function()
def with_exec(self: Container, ctx: Context, args: list[str]) -> Container:
    """Pretend to run a command."""
    if args[0] == "interrupt":
        raise KeyboardInterrupt
    if args[0] != "echo":
        raise CommandFailed(f"{args[0]} ended with status 127", detail="not found", status=127)
    return self._replace(output=" ".join(args[1:]))


@function()
def combined_output(self: Container, ctx: Context) -> str:
    """What the last command said."""
    return self.output


@function(effects=[INTERACT])
def terminal(self: Container, ctx: Context) -> Container:
    """Take over the terminal."""
    return self


@function()
def file(self: Container, ctx: Context, path: str) -> File:
    """One file."""
    if path not in dict(self.files):
        raise DshError(f"{path} does not exist")
    return File(dict(self.files)[path])


@function()
def files(self: Container, ctx: Context) -> list[File]:
    """Every file."""
    return [File(text) for _, text in self.files]


@function()
def contents(self: File, ctx: Context) -> str:
    """The file's text."""
    return self.text


@function(effects=[HOST_READ])
def host_file(ctx: Context, path: str) -> File:
    """Pretend to read the host."""
    return File(f"the host's {path}")


@conversion
def file_from_text(ctx: Context, text: str) -> File:
    return ctx.call(None, "host-file", {"path": text})


@function(effects=[SECRETS])
def secret(ctx: Context, name: str) -> Secret:
    """A secret."""
    return Secret(name)


@function(effects=[REVEAL])
def plaintext(self: Secret, ctx: Context) -> Revealed:
    """The secret's value."""
    value = ctx.session.environ[self.name]
    ctx.session.masker.add(value.encode())
    return Revealed(value)


@function()
def variable_names(ctx: Context) -> list[str]:
    """The caller's variables."""
    return ctx.bindings.names()


def step(function: str, **args: Value) -> dict:
    return {"function": function, "args": args}
