"""Keeps the status bar fresh and prints the rig's events, whatever the user's code is doing."""

import time
from contextlib import suppress
from typing import Any

import trio

from ...devices import AccessError, LinkError, Quantity, StrettoError
from .console import Console
from .jobs import Jobs
from .loops import Loops
from .news import KINDS, tell_of

_REFRESH = 0.25
_POLL = 1.5
"""Seconds between two readings of a temperature."""
_REPEAT = 5.0
"""Seconds within which the same event is not printed again."""


class Lookout:
    def __init__(self, rig: Any, loops: Loops, console: Console, jobs: Jobs) -> None:
        self._rig, self._loops, self._console, self._jobs = rig, loops, console, jobs
        self._to_poll: list[str] = []

    async def run(self) -> None:
        token = trio.lowlevel.current_trio_token()
        async with (
            self._rig.journal.follow(KINDS, None, 50) as events,
            trio.open_nursery() as tasks,
        ):
            if self._console.interactive:
                self._console.on_pause = lambda: token.run_sync_soon(tasks.start_soon, self._toggle)
                tasks.start_soon(self._refresh)
                tasks.start_soon(self._poll)
            last, since = None, 0.0
            async for event in events:
                if (news := tell_of(event)) and (news != last or event.time > since + _REPEAT):
                    self._console.tell(f"{time.strftime('%H:%M:%S')} {news[0]}", news[1])
                    last, since = news if event.kind == "spoiled" else None, event.time

    async def _refresh(self) -> None:
        rates: dict[str, list[tuple[float, int]]] = {}
        connected = True
        board: dict[str, Any]
        while True:
            try:
                board = await self._loops.client.status(data=True)
            except (LinkError, AccessError) as error:
                if connected:
                    self._console.tell(f"{time.strftime('%H:%M:%S')} {error}", "error")
                board = {"fields": [("", "not connected", "bad")], "frames": {}, "poll": []}
            connected = "time" in board
            for place, (camera, frames) in enumerate(board["frames"].items()):
                history = rates[camera] = [*rates.get(camera, [])[-7:], (board["time"], frames)]
                if frames is None:
                    history.clear()
                (before, first), (now, last) = (history or [(0, 0)])[0], (history or [(0, 0)])[-1]
                rate = f"{(last - first) / (now - before):.0f}" if now > before else "0"
                label = camera if len(board["frames"]) > 1 else ""
                board["fields"].insert(place, (label, f"{rate} frames/s", "value"))
            self._to_poll = board["poll"]
            self._console.show_status(board | {"jobs": len(list(self._jobs.running()))})
            await trio.sleep(_REFRESH)

    async def _poll(self) -> None:
        while True:
            for name in self._to_poll:
                # Without a fresh reading the bar shows the setpoint, and says so.
                with suppress(StrettoError):
                    await self._rig[name].get()
            await trio.sleep(_POLL if self._to_poll else _REFRESH / 5)

    async def _toggle(self) -> None:
        try:
            protocol = self._rig.protocol
            await (protocol.resume if await protocol.state.get() == "paused" else protocol.pause)()
        except StrettoError as error:
            self._console.tell(str(error), "error")


async def last_values(loops: Loops) -> dict[str, Any]:
    """Of the parameters that a table must not ask for."""
    known = (await loops.client.status(data=True))["known"]
    return {name: v if unit is None or v is None else Quantity(v, unit) for name, v, unit in known}
