"""The events that wait for one handler, and the account of those that it missed."""

from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import msgspec
import trio

REPORT_EVERY = 1.0
"""Seconds over which missed events are gathered into one report."""


class Occasion(NamedTuple):
    """Something to react to."""

    event: int
    """Its number in the journal."""
    item: Any
    """What the handler is given."""
    frame: int | None = None


class Score(msgspec.Struct):
    """What became of the events that a reaction was for."""

    handled: int = 0
    missed: int = 0
    drained: bool = False
    """Whether its handler has come to the end of them."""


class Backlog:
    """Adding never waits. An occasion counts as handled when the next one is asked for."""

    def __init__(self, size: int, report: Callable[[str, list[int]], None]) -> None:
        self.score = Score()
        self.open = True
        self.drained = trio.Event()
        """Set once it is closed, and all has been handled."""
        self._size, self._report = size, report
        self._waiting = deque[Occasion]()
        self._in_hand: Occasion | None = None
        self._unreported = defaultdict[str, list[int]](list)
        self._news = trio.lowlevel.ParkingLot()
        self._losses = trio.Event()

    def add(self, occasion: Occasion) -> None:
        self._waiting.append(occasion)
        if len(self._waiting) > self._size + (self._in_hand is None):
            self.miss(self._waiting.popleft(), "its handler was too slow")
        self._news.unpark_all()

    def miss(self, occasion: Occasion, why: str) -> None:
        if occasion is self._in_hand:
            self._in_hand = None
        self.score.missed += 1
        self._unreported[why].append(occasion.event)
        self._losses.set()

    def close(self) -> None:
        self.open = False
        self._news.unpark_all()

    def abandon(self) -> None:
        """Reports all that is not done as missed."""
        self.close()
        for occasion in filter(None, [self._in_hand, *self._waiting]):
            self.miss(occasion, "it ended first")
        self._waiting.clear()
        self._flush()

    async def keep_reporting(self) -> None:
        while True:
            await self._losses.wait()
            await trio.sleep(REPORT_EVERY)
            self._flush()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Occasion:
        self.score.handled += self._in_hand is not None
        self._in_hand = None
        if self._waiting:
            await trio.lowlevel.checkpoint()
        while not self._waiting:
            if not self.open:
                self.score.drained = True
                self.drained.set()
                raise StopAsyncIteration
            await self._news.park()
        self._in_hand = self._waiting.popleft()
        return self._in_hand

    def _flush(self) -> None:
        self._losses = trio.Event()
        while self._unreported:
            self._report(*self._unreported.popitem())
