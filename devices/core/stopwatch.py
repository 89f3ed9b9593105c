"""The time that a protocol has run, which stands still while it is paused."""

import math
from collections.abc import Generator
from contextlib import contextmanager

import trio


class Stopwatch:
    """A rig has one. Deadlines and ramps go by it, so that none runs on through a pause."""

    def __init__(self) -> None:
        self._lost = 0.0
        self._stopped_at: float | None = None
        self._going = trio.lowlevel.ParkingLot()
        self._ends: dict[trio.CancelScope, float] = {}

    @property
    def paused(self) -> bool:
        return self._stopped_at is not None

    def now(self) -> float:
        """Seconds from an arbitrary start, without the pauses."""
        return (trio.current_time() if self._stopped_at is None else self._stopped_at) - self._lost

    def pause(self) -> None:
        if self._stopped_at is None:
            self._stopped_at = trio.current_time()
            for scope in self._ends:
                scope.deadline = math.inf

    def resume(self) -> None:
        if self._stopped_at is not None:
            self._lost += trio.current_time() - self._stopped_at
            self._stopped_at = None
            for scope, end in self._ends.items():
                scope.deadline = end + self._lost
            self._going.unpark_all()

    async def running(self) -> None:
        """Waits out a pause. It is no checkpoint if there is none."""
        while self.paused:
            await self._going.park()

    @contextmanager
    def move_on_after(self, seconds: float) -> Generator[trio.CancelScope]:
        """Like trio's, on this clock."""
        end = self.now() + seconds
        with trio.CancelScope(deadline=math.inf if self.paused else end + self._lost) as scope:
            self._ends[scope] = end
            try:
                yield scope
            finally:
                del self._ends[scope]

    async def sleep(self, seconds: float) -> None:
        with self.move_on_after(seconds):
            await trio.sleep_forever()
