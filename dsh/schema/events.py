"""One stream of what is happening. Secrets are masked before anything enters it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from dsh.schema.errors import Cancelled
from dsh.schema.masking import Masker, StreamMasker


class Event(NamedTuple):
    kind: str  # started, output, progress, ended, notice, note or agent
    activity: Activity | None
    data: bytes = b""  # output as a program wrote it, escape codes and all
    text: str = ""  # a notice or note; for the agent, ready, busy, idle, error or message
    detail: object = None  # the agent's error or message


class Activity:
    """A step, a model call or a tool call, from start to end."""

    def __init__(self, events: Events, title: str, kind: str, parent: Activity | None) -> None:
        self._events = events
        self._masker = StreamMasker(events.masker)
        self.title = title
        self.kind = kind
        self.parent = parent
        self.started = time.monotonic()
        self.ended: float | None = None
        self.outcome = "running"  # then done, cached, failed or cancelled
        self.cached = False
        self.done_bytes = self.total_bytes = 0

    @property
    def seconds(self) -> float:
        return (self.ended or time.monotonic()) - self.started

    def write(self, data: bytes) -> None:
        if shown := self._masker.feed(data):
            self._events.publish(Event("output", self, shown))

    def advance(self, done_bytes: int, total_bytes: int) -> None:
        self.done_bytes, self.total_bytes = done_bytes, total_bytes
        self._events.publish(Event("progress", self))

    def end(self, outcome: str) -> None:
        if rest := self._masker.finish():
            self._events.publish(Event("output", self, rest))
        self.ended, self.outcome = time.monotonic(), outcome
        self._events.publish(Event("ended", self))


class Events:
    def __init__(self, masker: Masker) -> None:
        self.masker = masker
        self._subscribers: list[Callable[[Event], None]] = []
        self.watched = False  # whether anyone wants a command's output as it comes

    def subscribe(self, subscriber: Callable[[Event], None], notices_only: bool = False) -> None:
        """The subscriber is called on whichever thread the event happens."""
        self.watched = self.watched or not notices_only
        self._subscribers = [*self._subscribers, subscriber]

    def publish(self, event: Event) -> None:
        for subscriber in self._subscribers:
            subscriber(event)

    def notice(self, text: str) -> None:
        """Tell the user something that is not an error, whatever the progress setting."""
        self.publish(Event("notice", None, text=self.masker.mask(text)))

    def note(self, text: str) -> None:
        """As `notice`, for what is only of interest where progress is shown."""
        self.publish(Event("note", None, text=self.masker.mask(text)))

    @contextmanager
    def activity(self, title: str, kind: str = "step", parent: Activity | None = None) -> Iterator[Activity]:
        activity = Activity(self, self.masker.mask(title), kind, parent)
        self.publish(Event("started", activity))
        try:
            yield activity
        except BaseException as error:
            activity.end("cancelled" if isinstance(error, Cancelled | KeyboardInterrupt) else "failed")
            raise
        activity.end("cached" if activity.cached else "done")
