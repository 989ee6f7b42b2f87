"""What the agent can name: the variables that are not withheld from it, and handles for what it made."""

from __future__ import annotations

import re
from collections import Counter

from dsh.schema.context import Bindings, Variable
from dsh.schema.effects import AGENT, SENSITIVE, Caller
from dsh.schema.errors import DshError, Refused, nearest
from dsh.schema.records import effects_of
from dsh.schema.values import Value, element_type, type_of

NAME = "[A-Za-z_][A-Za-z0-9_]*"

_SETTING = re.compile(r"(DSH|OPENAI|ANTHROPIC|GEMINI)_\w*|GOOGLE_API_KEY|DOCKER_CONFIG|SSL_CERT_\w+|(?i:\w+_proxy)")
_SHELLS_OWN = frozenset({"_", "agent", "HOME", "IFS", "OLDPWD", "PATH", "PWD"})


class Memory:
    """The part of a scope that outlives a turn."""

    def __init__(self) -> None:
        # A grant is for a value: rebinding the name to another secret withholds it again.
        self.granted: dict[str, Value] = {}
        self.handles: dict[str, Value] = {}
        self.counts: Counter[str] = Counter()


class Scope:
    """The `Bindings` that the agent's calls see during one turn."""

    def __init__(self, shell: Bindings, memory: Memory, host_names: frozenset[str]) -> None:
        self._shell = shell
        self._memory = memory
        self._host_names = host_names
        self.changed: dict[str, Value] = {}

    def names(self) -> list[str]:
        return [name for name in sorted(self._shell.names()) if self.lookup(name) is not None]

    def lookup(self, name: str) -> Variable | None:
        variable = self._shell.lookup(name)
        if variable is None:
            return None
        withheld = name.startswith("_") or _SETTING.fullmatch(name) or effects_of(variable.value) & SENSITIVE
        return None if withheld and self._memory.granted.get(name) != variable.value else variable

    def name_of(self, digest: str) -> str | None:
        return self._shell.name_of(digest)

    def exported(self, name: str) -> str | None:
        return self._shell.exported(name)

    def grant(self, name: str) -> Variable | None:
        """Hand over a variable that the user named in a prompt."""
        variable = self._shell.lookup(name)
        if variable is not None:
            self._memory.granted[name] = variable.value
        return variable

    def can_bind(self, name: str) -> bool:
        """A name that the agent cannot read is not its to overwrite or to shadow."""
        if not re.fullmatch(NAME, name) or name in _SHELLS_OWN or _SETTING.fullmatch(name):
            return False
        if self._shell.lookup(name) is None:
            return name not in self._host_names
        return self.lookup(name) is not None

    def require_bindable(self, name: str) -> None:
        if not self.can_bind(name):
            raise Refused(f"the agent may not bind `{name}`", "Use a new name of letters, digits and underscores.")

    def bind(self, name: str, value: Value, author: Caller = AGENT) -> None:
        self.require_bindable(name)
        self._shell.bind(name, value, author)
        self.changed[name] = value
        self.grant(name)

    def handle_for(self, value: Value) -> str:
        """A name such as `Container#1`, which stands for this value for the rest of the conversation."""
        element = element_type(type_of(value))
        kind = f"{element}List" if element else type_of(value)
        self._memory.counts[kind] += 1
        handle = f"{kind}#{self._memory.counts[kind]}"
        self._memory.handles[handle] = value
        return handle

    def knows(self, reference: str) -> bool:
        name = bare(reference)
        return name in self._memory.handles or self.lookup(name) is not None

    def resolve(self, reference: str) -> Value:
        """The value of `ctr`, `$ctr` or `Container#1`."""
        name = bare(reference)
        if name in self._memory.handles:
            return self._memory.handles[name]
        if variable := self.lookup(name):
            return variable.value
        close = nearest(name, [*self.names(), *self._memory.handles])
        hint = f"Did you mean `{close}`?" if close else f"The variables are: {', '.join(self.names()) or 'none'}."
        raise DshError(f"nothing is called `{name}`", hint)


def bare(reference: str) -> str:
    return reference.strip().removeprefix("$")
