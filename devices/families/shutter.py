"""Shutters: shut, open or at fault. The safe state is shut."""

import trio

from ..core.device import command
from ..core.errors import StateError
from .halting import halt_or_fail
from .output import Output


class Shutter(Output):
    """A blade in the beam. Its driver's `_switch(True)` opens it, and confirms that it has."""

    family = "shutter"
    states = ("shut", "open")
    safe_order = 0

    def __init__(self) -> None:
        super().__init__("shut")
        self._openings: set[trio.CancelScope] = set()

    @command(undo="shut")
    async def open(self) -> None:
        """Lets the light through."""
        scope, opened = trio.CancelScope(), False
        self._openings.add(scope)
        try:
            with scope:
                await self._switch(True)
            opened = not scope.cancel_called
        finally:
            self._openings.discard(scope)
            if not opened:  # an opening that seems to fail may have worked
                await halt_or_fail(self, self.make_safe)
        if not opened:
            raise StateError("a stop came while it was opening")
        self.enter("open")

    @command(stops=True)
    async def shut(self) -> None:
        """Blocks the light."""
        await self.make_safe()

    async def make_safe(self) -> None:
        for scope in self._openings:
            scope.cancel()
        await self._switch(False)
        self.enter("shut")
