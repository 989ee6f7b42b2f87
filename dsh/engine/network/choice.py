"""Which network a session's containers get. This runs in dsh's own process."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterable

from dsh.engine.client import Engine
from dsh.engine.network.helpers import obstacle
from dsh.schema.cancellation import Cancellation
from dsh.schema.context import Session
from dsh.schema.errors import DshError


class NetworkChoice:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._asked = session.settings.network
        self._lock = threading.Lock()
        self._tried = False
        self.obstacle = session.part(Engine).workers_fact("obstacle") if session.settings.engine else obstacle()
        self.hostnames: dict[str, tuple[str, ...]] = {}  # of the services that each scope has started

    @property
    def plain(self) -> str:
        """For a container that has nothing to do with services."""
        if self._asked == "private" and self.obstacle:
            cause, remedy = self.obstacle
            raise DshError(f"there can be no private network: {cause}", f"{remedy} Or use `--network host`.")
        return self._asked or ("host" if self.obstacle else "private")

    @property
    def bridged(self) -> str:
        """For a service or its client, which cannot share the host's."""
        return "none" if self.plain == "none" or self.obstacle else "private"

    def add_hostname(self, scope: str, hostname: str) -> None:
        with self._lock:
            self.hostnames[scope] = tuple({*self.hostnames.get(scope, ()), hostname})

    def try_private(self, cancellation: Cancellation) -> None:
        """A helper may be installed and yet fail. The namespace that this tries is the next container's."""
        with self._lock:
            if self._tried or self.obstacle:
                return
            problem = self._session.part(Engine).private_network_problem(cancellation)
            self._tried = True
            if problem:
                self.obstacle = problem, "`dsh doctor` says more."
                if not self._asked:
                    self._session.events.notice(f"There is no private network, so steps share the host's: {problem}")

    def names_a_service(self, scope: str, words: Iterable[str]) -> bool:
        """Whether a word holds what `endpoint` gives for one that has started."""
        names = self.hostnames.get(scope)
        return bool(names and re.search(rf"(?<![\w.-])({'|'.join(map(re.escape, names))}):\d", " ".join(words)))

    def missing_outbound(self) -> str:
        """For the error of a bridged container, which may have failed for want of it."""
        if self.obstacle is None or self._asked == "none":
            return ""
        return "Services and their clients cannot reach outside, because {}. {}".format(*self.obstacle)
