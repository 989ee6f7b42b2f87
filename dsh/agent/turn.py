"""One turn: ask the model, run its calls, and repeat until it answers."""

from __future__ import annotations

from collections.abc import Callable

from dsh.agent.display import ReplyDisplay
from dsh.agent.messages import Message, Provider, Reply, Request, ToolResult, UserMessage
from dsh.agent.prompts import SYSTEM
from dsh.agent.tools import Toolbox
from dsh.engine.http_client import Transient, with_retries
from dsh.schema.context import Context
from dsh.schema.errors import DshError

ATTEMPTS = 4


class Turn:
    """However it ends, it leaves `history` fit to send again: only appended to, with one result for every call."""

    def __init__(
        self, ctx: Context, provider: Provider, toolbox: Toolbox, history: list[Message], show: Callable[[str], None]
    ) -> None:
        self._ctx = ctx
        self._provider = provider
        self._toolbox = toolbox
        self._history = history
        self._show = show

    def run(self, prompt: UserMessage, max_steps: int) -> str:
        """The text of the final reply."""
        # A prompt that got no reply is not kept, so one that is too long does not spoil the conversation.
        unanswered = [prompt]
        for _ in range(max_steps):
            reply = self._ask(Request(SYSTEM, self._toolbox.tools, [*self._history, *unanswered]))
            self._history += [*unanswered, reply]
            unanswered = []
            self._answer_calls(reply)
            if reply.ending == "refused":
                raise DshError(f"{self._provider.model} refused to go on", "Reword the prompt, or use another model.")
            if not reply.calls:
                if reply.ending == "truncated":
                    self._ctx.events.notice("The reply was cut short by the model's output limit.")
                elif not reply.text.strip():
                    self._ctx.events.notice("The model ended its turn without a word.")
                return reply.text
        raise DshError(
            f"the agent was stopped after {max_steps} steps",
            "Its work so far is kept: ask it to continue, or give it a smaller task.",
        )

    def _ask(self, request: Request) -> Reply:
        ctx = self._ctx

        def attempt() -> Reply:
            display = ReplyDisplay(self._show, ctx.session.masker)
            try:
                try:
                    return self._provider.complete(request, display.add, ctx.cancellation)
                finally:
                    display.finish()
            except Transient:
                if display.started:
                    ctx.events.notice("That reply broke off, and is discarded.")
                raise

        with ctx.events.activity(f"ask {self._provider.model}", "model", ctx.activity):
            return with_retries(attempt, ctx.cancellation, ATTEMPTS)

    def _answer_calls(self, reply: Reply) -> None:
        results: list[ToolResult] = []
        reason = "interrupted" if reply.ending == "complete" else f"not run, because the reply was {reply.ending}"
        try:
            for call in reply.calls if reply.ending == "complete" else ():
                self._ctx.cancellation.check()
                results.append(self._toolbox.run(call))
        finally:
            self._history += results + [ToolResult(call, reason, failed=True) for call in reply.calls[len(results) :]]
