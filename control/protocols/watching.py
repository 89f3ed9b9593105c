"""Follows a condition in the rig's process, and tells when it has held for long enough."""

from collections.abc import AsyncGenerator, Callable
from contextlib import AbstractContextManager, asynccontextmanager
from typing import Any

import trio

from ...devices import Rack, ungrouped
from ..conditions import Condition


class Watch:
    """The latest verdict on a condition, which cannot hold while the reading has no value."""

    def __init__(self) -> None:
        self.holds = False
        self.value: Any = None
        self.heard = trio.Event()
        self._turned = trio.Event()

    def hear(self, holds: bool, value: Any) -> None:
        verdict, self.value = value is not None and bool(holds), value
        self.heard.set()
        if verdict is not self.holds:
            self.holds = verdict
            self._turned.set()
            self._turned = trio.Event()

    async def lasting(
        self,
        verdict: bool,
        seconds: float,
        timer: Callable[[float], AbstractContextManager[object]] = trio.move_on_after,
    ) -> None:
        """Returns when the verdict has stood for so long without a break."""
        while True:
            turned = self._turned
            if self.holds is not verdict:
                await turned.wait()
                continue
            with timer(seconds):
                await turned.wait()
            if not turned.is_set():
                return


@asynccontextmanager
async def watching(
    rack: Rack, condition: Condition, every: float
) -> AsyncGenerator[tuple[Watch, trio.Nursery]]:
    """The block starts with the first reading, and ends with the error of one that fails."""
    watch = Watch()
    with ungrouped():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(condition.follow, rack.devices, every, watch.hear)
            await watch.heard.wait()
            yield watch, nursery
            nursery.cancel_scope.cancel()
