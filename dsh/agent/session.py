"""The conversation behind `>` lines.

agent = session.part(PromptSession)  # replies go to stdout
agent = PromptSession(session, show=pieces.append)
last_result = agent.prompt(ctx, "what does /w/yay.txt in $ctr say?")

`ctx.bindings` must be set. Calls and model requests appear on the event stream as activities of kind `tool` and
`model`; refusals and the variables that a turn changed, as notices.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from dsh.agent.display import write_to_stdout
from dsh.agent.excerpts import well_formed
from dsh.agent.messages import Message, UserMessage
from dsh.agent.prompts import expand, list_variables
from dsh.agent.providers import choose_provider
from dsh.agent.scope import Memory, Scope
from dsh.agent.tools import Toolbox, declare_tools
from dsh.agent.turn import Turn
from dsh.schema.context import Context, Session
from dsh.schema.errors import DshError
from dsh.schema.records import Record
from dsh.schema.values import String, Value, type_of, with_article

MAX_STEPS = 50


class PromptSession:
    def __init__(
        self, session: Session, show: Callable[[str], None] = write_to_stdout, max_steps: int = MAX_STEPS
    ) -> None:
        self.show = show
        self.history: list[Message] = []
        self._max_steps = max_steps
        self._tools = declare_tools(session.registry)
        self._memory = Memory()
        self._variables_told = ""
        self._busy = threading.Lock()

    def prompt(self, ctx: Context, text: str) -> Value:
        """Run one turn. Returns the result of the agent's last successful call, or its reply if there was none."""
        assert ctx.bindings is not None, "the agent works on the shell's bindings"
        if not text.strip():
            raise DshError("the prompt is empty", "Write what the agent should do.")
        session = ctx.session
        provider = choose_provider(lambda name: _setting(ctx, name), session.settings.model, session.settings.effort)
        scope = Scope(ctx.bindings, self._memory, frozenset(session.environ))
        toolbox = Toolbox(ctx, scope, self._tools)
        with closing(provider), self._only_turn(ctx):
            message = expand(text, scope)
            variables = list_variables(scope, session.masker)
            if variables != self._variables_told:
                message = f"{variables}\n\n{message}"
            length_before = len(self.history)
            try:
                turn = Turn(ctx, provider, toolbox, self.history, self.show)
                reply = turn.run(UserMessage(well_formed(session.masker.mask(message))), self._max_steps)
            finally:
                if len(self.history) > length_before:
                    self._variables_told = variables
                if scope.changed:
                    changes = ", ".join(f"${name} ({type_of(value)})" for name, value in scope.changed.items())
                    ctx.events.notice(f"The agent set {changes}.")
        return toolbox.last.value if toolbox.last else String(session.masker.mask(well_formed(reply)))

    @contextmanager
    def _only_turn(self, ctx: Context) -> Iterator[None]:
        """Background jobs share the conversation, and take turns."""
        while not self._busy.acquire(timeout=0.05):
            ctx.cancellation.check()
        try:
            yield
        finally:
            self._busy.release()


def _setting(ctx: Context, name: str) -> str:
    """A shell variable wins over the host's environment, and may be a Secret."""
    variable = ctx.bindings.lookup(name) if ctx.bindings else None
    value = variable.value if variable else ctx.session.environ.get(name, "")
    if isinstance(value, Record) and value.type == "Secret":
        value = ctx.call(value, "plaintext")
    if not isinstance(value, str | int):
        raise DshError(f"${name} is {with_article(type_of(value))}", "Set it to text or a Secret.")
    return str(value).strip()
