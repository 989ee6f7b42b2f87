"""A session's settings, from the command line and the environment."""

from __future__ import annotations

import os
from collections.abc import Mapping

from dsh.cli.folders import Folders
from dsh.cli.options import CommandLine
from dsh.schema.context import Settings
from dsh.schema.errors import DshError, UsageError


def starting_folder(command_line: CommandLine) -> str:
    try:
        for folder in command_line.every("directory"):
            os.chdir(folder)
        return os.getcwd()
    except OSError as error:
        place = error.filename or "the current folder"
        raise UsageError(f"cannot start in {place}: {error.strerror}", "Name another folder with -C.") from None


def read_settings(command_line: CommandLine, environ: Mapping[str, str], folders: Folders, project: str) -> Settings:
    return Settings(
        store_dir=os.path.join(folders.data, "store"),
        cache_dir=folders.cache,
        state_dir=folders.state,
        config_dir=folders.config,
        project=project,
        no_cache=command_line.has("no-cache"),
        pull=command_line.last("pull", "missing"),
        network=command_line.last("network"),
        allow=command_line.grants,
        debug=command_line.has("interactive"),
        model=command_line.last("model"),
        effort=command_line.last("effort"),
        module=None if command_line.has("no-mod") else command_line.last("mod"),
        engine=_engine(command_line, environ),
        engine_options=environ.get("DSH_ENGINE_OPTIONS", ""),
        cache_from=_caches(command_line, "cache-from"),
        cache_to=_caches(command_line, "cache-to"),
        cache_secrets=command_line.has("cache-secrets"),
        trust=command_line.has("trust"),
    )


def _caches(command_line: CommandLine, option: str) -> tuple[str, ...]:
    """Checked now, and not after the work whose results were to be kept."""
    names = tuple(command_line.every(option))
    for name in names:
        from dsh.engine.registry.reference import Reference

        try:
            Reference.parse(name)
        except DshError as error:
            plain = name.partition("ref=")[2].partition(",")[0]
            hint = f"Give only the address: --{option} {plain}" if plain else error.hint
            raise UsageError(f"--{option}: {error.message}", hint) from None
    return names


def _engine(command_line: CommandLine, environ: Mapping[str, str]) -> str:
    """Never from a project's files: a worker is given secrets and host files."""
    named = command_line.last("engine", environ.get("DSH_ENGINE", ""))
    if command_line.subcommand == "worker" and command_line.last("engine", "local") != "local":
        raise UsageError("`dsh worker` works on this machine", "Run it where the containers are to be.")
    if command_line.subcommand == "cache":  # this machine has a store too, whatever DSH_ENGINE says
        named = command_line.last("engine", "")
    if command_line.subcommand == "worker" or named in ("local", "local://"):
        return ""
    if named or command_line.subcommand not in ("", "mcp"):
        return named
    from dsh.engine.remote.choice import automatic_engine

    chosen, reason = automatic_engine(environ)
    if chosen:
        os.write(2, f"Using --engine {chosen}, since {reason}.\n".encode())
    return chosen
