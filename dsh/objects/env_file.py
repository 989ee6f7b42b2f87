"""EnvFile: the variables of a `.env` file, as a value."""

from __future__ import annotations

from dsh.hints import NamedTuple
from dsh.objects.container.configuration import EnvVariable, checked_variable
from dsh.objects.container.state import Container
from dsh.objects.dotenv_format import Entry, entry_for, expand_all, literal_entry, read_entries
from dsh.objects.file import File, read_text
from dsh.objects.file_editor import new_file
from dsh.schema.context import Context
from dsh.schema.declare import Lazy, conversion, function, object_type
from dsh.schema.errors import DshError
from dsh.schema.values import encode
from dsh.syntax.source import decode_source

PARAMETERS = {"name": "The variable's name.", "raw": "Give values as they are written, quotes and `$NAME` included."}
_SAMPLE = "env-file | with-variable APP_HOST db | with-variable APP_URL 'tcp://${APP_HOST}'"


@object_type
class EnvFile(NamedTuple):
    """Variables in the `.env` format. A value may refer to those before it."""

    entries: tuple[Entry, ...]

    def values(self, raw: bool = False) -> dict[str, str]:
        return {entry.name: entry.written for entry in self.entries} if raw else expand_all(self.entries)


@function(example="env-file | with-variable A 1 | as-file | contents", output="A=1")
def env_file(ctx: Context) -> EnvFile:
    """Start an empty EnvFile."""
    return EnvFile(())


@function(example="file .env 'export A = \"1\" # one' | as-env-file | get A", output="1")
def as_env_file(self: File, ctx: Context) -> EnvFile:
    """Read it as a `.env` file."""
    entries, bad_lines = read_entries(decode_source(self.name, encode(read_text(ctx, self))))
    if bad_lines:
        raise DshError(f"{self.name}:{bad_lines[0]} is not NAME=value", "Look for an unclosed quote or a stray word.")
    return EnvFile(tuple(entries))


@conversion
def env_file_from_text(ctx: Context, text: str) -> Lazy[EnvFile]:
    return ctx.build(ctx.build(ctx.build(None, "host"), "file", {"path": text}), "as-env-file")


@function(example=f"{_SAMPLE} | as-file | name", output=".env")
def as_file(self: EnvFile, ctx: Context) -> File:
    """It as a File."""
    return File(".env", new_file(ctx, "".join(f"{entry.name}={entry.written}\n" for entry in self.entries), 0o644))


@function(example=f"{_SAMPLE} | exists APP_URL", output="true")
def exists(self: EnvFile, ctx: Context, name: str) -> bool:
    """Whether it sets a variable."""
    return name in self.values(raw=True)


@function(example=f"{_SAMPLE} | get APP_URL", output="tcp://db")
def get(self: EnvFile, ctx: Context, name: str, *, raw: bool = False) -> str:
    """A variable's value; empty if it is not set."""
    return self.values(raw).get(name, "")


@function(example=f"{_SAMPLE} | variables --raw | value", output="db\ntcp://${APP_HOST}")
def variables(self: EnvFile, ctx: Context, *, raw: bool = False) -> list[EnvVariable]:
    """Its variables, in order."""
    return [EnvVariable(name, value) for name, value in self.values(raw).items()]


@function(example=f"{_SAMPLE} | namespace app | get URL", output="tcp://db")
def namespace(self: EnvFile, ctx: Context, prefix: str) -> EnvFile:
    """The variables whose names start with a prefix and an underscore, without it.

    prefix: It matches in any letter case, and `-` matches `_`.
    """
    start = prefix.upper().replace("-", "_").rstrip("_") + "_"
    chosen = {name[len(start) :]: value for name, value in self.values().items() if name.upper().startswith(start)}
    return EnvFile(tuple(literal_entry(name, value) for name, value in chosen.items() if name))


@function(example=f"{_SAMPLE} | with-variable APP_HOST cache | get APP_URL", output="tcp://cache")
def with_variable(self: EnvFile, ctx: Context, name: str, value: str) -> EnvFile:
    """Set a variable, in its old place if it had one.

    value: Its value, in which `${NAME}` refers to an earlier variable.
    """
    new = entry_for(name, value)
    entries = tuple(new if entry.name == name else entry for entry in self.entries)
    return EnvFile(entries if new in entries else (*entries, new))


@function(example=f"{_SAMPLE} | without-variable APP_URL | variables | name", output="APP_HOST")
def without_variable(self: EnvFile, ctx: Context, name: str) -> EnvFile:
    """Remove a variable."""
    return EnvFile(tuple(entry for entry in self.entries if entry.name != name))


@function(example=f"container | with-env-file-variables $({_SAMPLE}) | env-variable APP_URL", output="tcp://db")
def with_env_file_variables(self: Container, ctx: Context, source: EnvFile) -> Container:
    """Set every variable of an EnvFile.

    source: The EnvFile, or the path of a `.env` file on the host.
    """
    return self._replace(env={**self.env, **{checked_variable(name): text for name, text in source.values().items()}})
