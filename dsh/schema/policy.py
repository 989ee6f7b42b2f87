"""The one check of a call's effects against its caller."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

from dsh.schema import effects
from dsh.schema.effects import Caller
from dsh.schema.errors import Refused
from dsh.schema.recipes import stage_text

if TYPE_CHECKING:
    from dsh.schema.context import Session
    from dsh.schema.records import Record

NEVER_IN_A_FILE = (effects.HOST_WRITE, effects.PUBLISH, effects.START, effects.INTERACT, effects.REVEAL, effects.MODEL)
_GRANT_FOR = {**{grant: grant for grant in effects.GRANTS}, effects.REVEAL: effects.SECRETS}


class Policy:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._asking = threading.Lock()
        self._granted: set[tuple[Caller, str]] = set()
        self.refusals: list[str] = []  # each grant that has been withheld, in order

    def forget_refusals(self) -> None:
        self.refusals = []

    def check(self, record: Record) -> None:
        caller = record.author
        if caller.kind == "user":
            return
        for effect in sorted(record.own_effects):
            does = f"`{record.function.name}` {effects.WORDING[effect]}"
            if caller.kind == "file":
                if effect in NEVER_IN_A_FILE:
                    raise Refused(f"{does}, which a bindings file may not do", "Move this line to a script.")
            elif effect in (effects.INTERACT, effects.MODEL):
                raise Refused(f"{does}, which the {caller.kind} may not do", "Only the user can call it.")
            elif (grant := _GRANT_FOR.get(effect)) and not self.permits(caller, grant, stage_text(record)):
                raise Refused(f"{does}, which the {caller.kind} may not do", f"`dsh --allow {grant}` permits it.")

    def permits(self, caller: Caller, grant: str, action: str) -> bool:
        """Whether the caller has a grant, asking the user if there is one to ask."""
        if not caller.scope or (caller.kind == "agent" and grant in self._session.settings.allow):
            return True
        asker = self._session.asker
        with self._asking:
            # Every command asks for the network, so there one no stands for the rest of the turn.
            settled = grant == effects.HOST_NETWORK and grant in self.refusals
            answer = "always" if (caller, grant) in self._granted else "no"
            if answer == "no" and asker is not None and not settled:
                question = f"The {caller.kind} wants to run this, which {effects.WORDING[grant]}:\n{action}\nAllow it?"
                answer = asker.choose(self._session.masker.mask(question), ("once", "always", "no"))
            if answer == "always":
                self._granted.add((caller, grant))
            elif answer == "no":
                self.refusals.append(grant)
            return answer != "no"
