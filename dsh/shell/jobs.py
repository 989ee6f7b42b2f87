"""Background jobs. Each is a thread."""

from __future__ import annotations

import threading
from collections.abc import Callable

from dsh.schema.cancellation import Cancellation

_POLL_SECONDS = 0.05


class Job:
    def __init__(self, number: int, text: str, cancellation: Cancellation, work: Callable[[], int]) -> None:
        self.number = number
        self.text = text
        self.cancellation = cancellation
        self.status = 1
        self.collected = False  # `wait` has given its status
        self._work = work
        self._ended = threading.Event()

    @property
    def running(self) -> bool:
        return not self._ended.is_set()

    def run(self) -> None:
        try:
            self.status = self._work()
        finally:
            self._ended.set()

    def wait(self, waiter: Cancellation) -> int:
        while not self._ended.wait(_POLL_SECONDS):
            waiter.check()
        return self.status


class Jobs:
    """The jobs of a shell and all its subshells."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._started = 0
        self._live: list[Job] = []

    def start(self, text: str, cancellation: Cancellation, work: Callable[[], int]) -> Job:
        with self._lock:
            self._started += 1
            job = Job(self._started, text, cancellation, work)
            threading.Thread(target=job.run, name=f"job {job.number}", daemon=True).start()
            self._live = [*self.running(), job]
        return job

    def running(self) -> list[Job]:
        return [job for job in self._live if job.running]

    def stop(self) -> None:
        while jobs := self.running():
            for job in jobs:
                job.cancellation.cancel()
            for job in jobs:
                job.wait(Cancellation())
