"""The landings that wait for a protocol's `async for`."""

from collections import deque
from collections.abc import Callable
from typing import Self

import trio

from ...acquisition import Landing


class Arrivals:
    """Holds landings until they are asked for. Not a generator, so `break` leaves nothing open.

    While the loop waits and no landing is provisional, `in_vain` is asked whether none can come. It
    is told for how long it has said so, and raises when that is long enough.
    """

    def __init__(self, all_states: bool | None, in_vain: Callable[[float], bool]) -> None:
        """With `all_states` None it yields nothing, for whoever only waits for the end."""
        self._all_states, self._in_vain = all_states, in_vain
        self._waiting: deque[Landing] = deque()
        self._unsettled: set[int] = set()
        self._ended = False
        self._waited = 0.0
        self._news = trio.lowlevel.ParkingLot()

    def add(self, landings: list[Landing]) -> None:
        if self._all_states is None:
            return
        for landing in landings:
            if landing.state == "provisional":
                self._unsettled.add(landing.id)
            else:
                self._unsettled.discard(landing.id)
            if self._all_states or landing.state == "confirmed":
                self._waiting.append(landing)
                self._news.unpark_all()

    def tick(self, seconds: float) -> None:
        self._waited += seconds
        self._news.unpark_all()

    def end(self) -> None:
        self._ended = True
        self._news.unpark_all()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Landing:
        await trio.lowlevel.checkpoint()
        self._waited = 0.0
        while not self._waiting:
            if self._ended:
                raise StopAsyncIteration
            if self._unsettled or not self._in_vain(self._waited):
                self._waited = 0.0
            await self._news.park()
        return self._waiting.popleft()
