"""What a plain thread and the loop that works for it both know of its calls and blocks."""

import contextvars
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any

import trio

_LINGER = 200e-6
"""Seconds that the loop waits for the next of a series of calls, which saves it several turns."""


class Task:
    """A call, or a block that stays open, as the thread that waits for it knows it."""

    def __init__(self, stack: "Stack", work: Callable[[], Any] = object, job: str = "") -> None:
        self.stack, self.work, self.job = stack, work, job
        self.scope = trio.CancelScope()
        self.news: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        """None when it has opened or ended. Anything else is for the waiting thread to call."""
        self.value: Any = None
        self.error: BaseException | None = None
        self.ended = False
        self.context: contextvars.Context | None = None
        """Of a block: that in which calls are made while it is open."""
        self.leave = trio.Event()
        self.thrown: BaseException | None = None


class Stack:
    """What one thread has open."""

    def __init__(self) -> None:
        self.blocks: list[Task] = []
        self.job: Task | None = None
        """One of them, in which plain calls are made, so that a trip cannot go unnoticed."""
        self.waiting: Task | None = None
        self._handing = threading.Lock()
        self._handed: SimpleQueue[Task] = SimpleQueue()
        self._lingering: contextvars.Context | None = None

    def hand(self, task: Task, context: contextvars.Context) -> bool:
        """Gives a call to the loop, if that is lingering in the right context."""
        with self._handing:
            if taken := self._lingering is context:
                self._handed.put(task)
            return taken

    def linger(self, done: Task, context: contextvars.Context) -> Task | None:
        """On the loop: announces a call's end, and returns the next if that comes at once."""
        self._lingering = context
        done.news.put(None)
        try:
            following = self._handed.get(timeout=_LINGER)
        except Empty:
            following = None
        with self._handing:
            self._lingering = None
            return following if self._handed.empty() else self._handed.get()
