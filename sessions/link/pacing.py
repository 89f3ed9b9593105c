"""When a request goes on: at its client's wish, and in a task of its own once it must wait."""

import types
from collections.abc import Callable, Coroutine, Generator
from typing import Any

import trio


class Demand:
    """Whether the client waits for a stream's next item. A device is asked only while it does."""

    def __init__(self) -> None:
        self.scope = trio.CancelScope()
        self._wish = "pause"
        self._change = trio.lowlevel.ParkingLot()

    def change(self, wish: str) -> None:
        self._wish = wish
        self._change.unpark_all()
        if wish != "next":
            self.scope.cancel()

    async def wait(self) -> bool:
        """True when an item is wanted, false when the stream is to be closed."""
        while self._wish == "pause":
            await self._change.park()
        wish, self._wish = self._wish, "pause"
        return wish == "next"


@types.coroutine
def waits(
    work: Coroutine[Any, Any, None], on_wait: Callable[[], None]
) -> Generator[Any, Any, bool]:
    """Awaits `work`, calls `on_wait` when that first has to wait, and says whether it did."""
    waited = False
    try:
        trap = work.send(None)
        waited = True
        on_wait()
        while True:
            trap = work.send((yield trap))  # trio resumes a task only by sending
    except StopIteration:
        return waited
