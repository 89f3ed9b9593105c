"""An event for tasks in different threads."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager, suppress

import trio

from ...devices import ungrouped


class Flag:
    """An event that any thread may set, and any thread's loop may wait for."""

    def __init__(self) -> None:
        self.is_set = False
        self._waiters: list[tuple[trio.lowlevel.TrioToken, trio.Event]] = []

    def set(self) -> None:
        self.is_set = True
        for token, event in list(self._waiters):
            with suppress(trio.RunFinishedError):
                token.run_sync_soon(event.set)

    async def wait(self) -> None:
        self._waiters.append(waiter := (trio.lowlevel.current_trio_token(), trio.Event()))
        try:
            if not self.is_set:
                await waiter[1].wait()
        finally:
            self._waiters.remove(waiter)

    @asynccontextmanager
    async def cancelling(self) -> AsyncGenerator[trio.CancelScope]:
        """A block that is cancelled when the flag is set."""

        async def watch() -> None:
            await self.wait()
            scope.cancel()

        with ungrouped():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(watch)
                with trio.CancelScope() as scope:
                    yield scope
                nursery.cancel_scope.cancel()
