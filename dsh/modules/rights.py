"""What a module may have of the user's: the rights that it runs with, and the grants that have been given to it."""

from __future__ import annotations

import json
import os
import threading
from functools import partial

from dsh.engine.store import key_of
from dsh.hints import Any
from dsh.modules.module import Module
from dsh.schema.context import Context, Session
from dsh.schema.effects import Caller
from dsh.schema.errors import DshError, Refused
from dsh.schema.policy import ModuleRights

FORMAT_VERSION = 1
_VERSIONS_KEPT = 20


def speaks_for_the_user(ctx: Context) -> bool:
    rights = ctx.session.policy.modules.get(ctx.caller)
    return not ctx.caller.scope or (rights is not None and rights.trusted)


def is_for_agent(ctx: Context) -> bool:
    """Whether the call is an agent's, or is made by a module that an agent has called."""
    return ctx.caller.kind == "agent" or (ctx.users_bindings is None and bool(ctx.caller.scope))


def caller_for(ctx: Context, module: Module) -> Caller:
    """A project's module is trusted only when the user calls it, so an agent gains nothing by going through one."""
    borrowed = not speaks_for_the_user(ctx)
    caller = Caller("module", module.place.identity + f" for {ctx.caller.kind}" * borrowed)
    asking = partial(require_grant, ctx.session, module, "the use of a model", "model")
    trusted = module.inside and not borrowed
    ctx.session.policy.modules[caller] = ModuleRights(module.name, trusted, module, None if module.inside else asking)
    return caller


def require_grant(
    session: Session, module: Module, what: str, identity: str, detail: str = "", way_round: str = ""
) -> None:
    """`identity` tells this thing from any other that could come to have its name."""
    session.part(Grants).require(module, what, key_of(identity)[:32], detail, way_round)


class Grants:
    """`{"version": 1, "modules": {SOURCE: {VERSION: {DIGEST: WHAT}}}}`, in the state folder."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._path = os.path.join(session.settings.state_dir, "grants.json")
        self._asking = threading.Lock()

    def require(self, module: Module, what: str, digest: str, detail: str, way_round: str) -> None:
        # The user edits a project's module all day, and is not to be asked after each edit.
        source, version = module.place.identity, "any" if module.inside else module.version
        with self._asking:
            if digest in self._read()["modules"].get(source, {}).get(version, {}):
                return
            request, asker = f"Module {module.name} requests {what}", self._session.asker
            origin = f"{module.name} is {module.place.address(pinned=True)}"
            question = self._session.masker.mask("\n".join(filter(None, [origin, detail, f"{request}. Allow?"])))
            if asker is None or asker.choose(question, ("yes", "no")) != "yes":
                answer = "nobody can be asked" if asker is None else "you refused"
                hint = ", ".join(filter(None, ["Allow it once at a terminal", way_round]))
                raise Refused(f"{request}, and {answer}", f"{hint}.")
            self._add(source, version, digest, what)

    def _add(self, source: str, version: str, digest: str, what: str) -> None:
        from dsh.engine.files.replacing import locked_folder, replace_file

        try:
            os.makedirs(os.path.dirname(self._path), mode=0o700, exist_ok=True)
            with locked_folder(os.path.dirname(self._path)):
                listed = self._read()
                versions = listed["modules"].get(source, {})
                versions[version] = {**versions.pop(version, {}), digest: what}
                listed["modules"][source] = dict(list(versions.items())[-_VERSIONS_KEPT:])
                replace_file(self._path, json.dumps(listed, indent=1).encode(), mode=0o600)
        except OSError as error:
            raise DshError(f"cannot write {self._path}: {error.strerror}", "Check its permissions.") from error

    def _read(self) -> dict[str, Any]:
        try:
            with open(self._path, "rb") as file:
                listed = json.load(file)
            if listed["version"] > FORMAT_VERSION:
                message = f"{self._path} has format version {listed['version']}, and this dsh reads {FORMAT_VERSION}"
                raise DshError(message, "Update dsh.")
            modules = {
                source: {name: dict(each) for name, each in kept.items()} for source, kept in listed["modules"].items()
            }
            return {**listed, "modules": modules}
        except FileNotFoundError:
            return {"version": FORMAT_VERSION, "modules": {}}
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise DshError(f"cannot read {self._path}", "Mend or delete it; dsh then asks again.") from error
