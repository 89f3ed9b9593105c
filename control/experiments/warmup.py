"""Compiles the detector before a sample is spent. With a cold kernel cache that takes seconds."""

from collections.abc import Callable
from contextlib import suppress

import trio

BUILDING = 300.0
"""Seconds that the detector may take to be built."""
_NOTICEABLE = 2.0


class WarmUp:
    """Builds one detector and throws it away, after which each takes a moment."""

    def __init__(self, build: Callable[[], None], warn: Callable[[str], None]) -> None:
        self.done = trio.Event()
        self._build, self._warn = build, warn
        self._wanted = trio.Event()

    async def wait(self) -> None:
        self._wanted.set()
        await self.done.wait()

    async def run(self) -> None:
        await self._wanted.wait()
        if not self.done.is_set():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._explain)
                # The counting will meet the same failure and report it. A dose must not fail by it.
                with suppress(Exception), trio.move_on_after(BUILDING):
                    await trio.to_thread.run_sync(self._build, abandon_on_cancel=True)
                nursery.cancel_scope.cancel()
            self.done.set()

    async def _explain(self) -> None:
        await trio.sleep(_NOTICEABLE)
        self._warn("waiting for the detector to be compiled, so that no sample passes uncounted")
