"""The interactive prompt."""

from __future__ import annotations

import asyncio
import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from prompt_toolkit import PromptSession
from prompt_toolkit.auto_suggest import AutoSuggestFromHistory
from prompt_toolkit.filters import has_focus
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.patch_stdout import StdoutProxy
from prompt_toolkit.styles import Style

import dsh
from dsh.schema.errors import DshError
from dsh.shell.shell import Shell
from dsh.ui.display import Display
from dsh.ui.history import ProjectHistory
from dsh.ui.safe_text import fit
from dsh.ui.suspension import suspendable
from dsh.ui.type_ahead import TypeAhead

if TYPE_CHECKING:
    from dsh.agent.session import PromptSession as PromptAgent

_NUDGE_POLL_SECONDS = 0.05
_STYLE = {
    "folder": "ansiblue bold",
    "agent": "ansimagenta bold",
    "jobs": "ansiyellow",
    "failed": "ansired",
    "mark": "ansigreen",
}


class _Woken(Exception):
    """A terminal needs the agent, or the user."""


class Repl:
    def __init__(self, shell: Shell, display: Display) -> None:
        self._shell, self._display = shell, display
        self._project: str | None = None
        self.type_ahead = TypeAhead(display, self._message_in)
        self.agent: PromptAgent | None = None  # once it has been used

    def run(self) -> None:
        self._display.say(
            self._display.styled(f"dsh {dsh.__version__}. `.help` shows the way round; Ctrl-D leaves.", "2")
        )
        while not self._shell.exited:
            if self._project != self._shell.ctx.project:
                self._open_project()
            try:
                self._enter(self._read())
            except KeyboardInterrupt:
                continue
            except _Woken:
                assert self.agent is not None
                self._shell.run_unprompted(self.agent.attend)
            except EOFError:
                return

    def _open_project(self) -> None:
        session = self._shell.ctx.session
        self._project = self._shell.ctx.project
        self._history = ProjectHistory(session, self._project)
        self._editor: PromptSession[str] = PromptSession(
            self._prompt,
            multiline=True,
            prompt_continuation=lambda width, line, wrapped: "" if wrapped else "… ".rjust(width),
            history=self._history,
            auto_suggest=AutoSuggestFromHistory(),
            key_bindings=self._keys(),
            enable_open_in_editor=True,
            tempfile_suffix=".dsh",
            style=Style.from_dict(_STYLE),
            color_depth=None if self._display.coloured else ColorDepth.MONOCHROME,
        )

    def _read(self) -> str:
        with StdoutProxy(sleep_between_writes=0.02, raw=True) as above:

            def show(data: bytes) -> None:
                above.write(data.decode(errors="replace"))

            with self._display.lent(show):
                if self.type_ahead.lines:
                    return self._editor.prompt(default=self.type_ahead.lines.pop(0), accept_default=True)
                unfinished, self.type_ahead.unfinished = self.type_ahead.unfinished, ""
                self._editor.app.erase_when_done = False
                return self._editor.prompt(default=unfinished, pre_run=self._watch_for_nudges)

    def _watch_for_nudges(self) -> None:
        """The prompt steps aside for the agent's turn, and comes back with the half-typed line."""

        async def watch(agent: PromptAgent) -> None:
            with suppress(DshError):  # a bad setting is reported by the next turn
                while not agent.needs_attention(self._shell.ctx):
                    await asyncio.sleep(_NUDGE_POLL_SECONDS)
                if not application.is_done:
                    self.type_ahead.unfinished, application.erase_when_done = self._editor.default_buffer.text, True
                    application.exit(exception=_Woken())

        application = self._editor.app
        if self.agent is not None:
            application.create_background_task(watch(self.agent))

    def _message_in(self, text: str) -> str | None:
        """What a line says to the agent; None if it is for the shell."""
        if text.startswith("> "):
            return text[2:]
        return text if self._shell.prompt_mode and not re.match(r"!|>\s*$|\.[a-z]+(\s|$)", text) else None

    def _enter(self, text: str) -> None:
        shell = self._shell
        try:
            if not text.strip():
                return
            if text.strip() in (">", "!"):
                shell.prompt_mode = text.strip() == ">"
            elif shell.prompt_mode and (message := self._message_in(text)) is not None:
                shell.run_prompt(message)
            else:
                with suspendable(shell):
                    shell.run_line(text.removeprefix("!") if shell.prompt_mode else text)
        finally:
            self._history.flush(discard=shell.last_line_was_private)

    def _prompt(self) -> StyleAndTextTuples:
        shell = self._shell
        parts: StyleAndTextTuples = [("class:folder", fit(os.path.basename(shell.ctx.cwd) or "/", 24) + " ")]
        if shell.prompt_mode:
            parts.append(("class:agent", "agent "))
        if jobs := shell.running_jobs:
            parts.append(("class:jobs", f"{jobs} job{'s' * (jobs > 1)} "))
        return [*parts, ("class:failed" if shell.status else "class:mark", "❯ ")]

    def _keys(self) -> KeyBindings:
        keys, shell = KeyBindings(), self._shell
        editing = has_focus("DEFAULT_BUFFER")

        @keys.add("enter", filter=editing)
        @keys.add("c-j", filter=editing)
        def accept(event: KeyPressEvent) -> None:
            text = event.current_buffer.text
            code = text if not shell.prompt_mode else text[1:] if text.startswith("!") else ""
            if code.strip() not in ("", ">", "!") and shell.is_incomplete(code):
                event.current_buffer.insert_text("\n")
            else:
                event.current_buffer.validate_and_handle()

        @keys.add("escape", "enter", filter=editing)
        def new_line(event: KeyPressEvent) -> None:
            event.current_buffer.insert_text("\n")

        return keys
