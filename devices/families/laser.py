"""Lasers: off, starting, on or at fault. The safe state is off."""

import math
from abc import abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio

from ..core.device import command
from ..core.errors import DeviceError, StateError
from ..core.parameters import Setting
from .halting import halt_or_fail
from .output import Output

POLL = 0.1
WATCH = 1.0


class Laser(Output):
    """A light source with a power and a switch."""

    family = "laser"
    states = ("off", "starting", "on")
    safe_order = 0
    power: Setting

    def __init__(self) -> None:
        super().__init__("off")

    @command(undo="off")
    async def on(self) -> None:
        """Switches the light on, unless the power that the laser holds is past its limits."""
        await self._light(self.power)

    @command(stops=True)
    async def off(self) -> None:
        """Switches the light off."""
        await self.make_safe()

    async def make_safe(self) -> None:
        await self._switch(False)
        self.enter("off")

    async def _light(self, level: Setting) -> None:
        tried = trio.Event()
        try:
            await self._switch_on(level, tried.set)
        except BaseException:
            if tried.is_set() and not self.by_hand:  # a start that seems to fail may have worked
                await halt_or_fail(self, self.make_safe)
            raise
        self.enter("on")


class WatchedLaser(Laser):
    """A laser that takes its time to start, and whose own protection may switch it off."""

    @abstractmethod
    async def _is_on(self) -> bool: ...

    async def _level(self) -> Setting:
        """The setting that governs the light. It must be within its limits for a start."""
        return self.power

    async def connect(self) -> None:
        self.enter("on" if await self._is_on() else "off")

    @command(undo="off", timeout=math.inf)
    async def on(self) -> None:
        """Returns once there is light. Refused if the laser's setpoint is past its limits."""
        stops, level = self.stops, await self._level()
        if alarms := await self.alarms():
            raise StateError("; ".join(alarms))
        self._unless_stopped(stops)
        await self._light(level)

    async def run(self) -> None:
        while True:
            await trio.sleep(WATCH)
            stops, alarms = self.stops, None
            with suppress(DeviceError):  # a loose cable is for the next call to report
                if self.state.value == "on" and not await self._is_on():
                    alarms = await self.alarms()
            if alarms is not None and self.state.value == "on" and self.stops == stops:
                raise DeviceError("; ".join(["it went off by itself", *alarms]))

    async def _wait_for(
        self, what: str, there: Callable[[], Awaitable[bool]], seconds: float, stops: int
    ) -> None:
        """One stage of a start, which an alarm or a stop ends."""
        began, told = trio.current_time(), False
        while not await there():
            self._unless_stopped(stops)
            if self.state.value == "off":
                self.enter("starting")
            waited = trio.current_time() - began
            if (alarms := await self.alarms()) or waited > seconds:
                raise DeviceError(
                    "; ".join(alarms) or f"it waited {seconds:g} s in vain for {what}"
                )
            if waited > 5 and not told:
                told = True
                self.warn(f"{self.name} is waiting for {what}")
            await trio.sleep(POLL * (1 + 9 * told))
        self._unless_stopped(stops)

    def _unless_stopped(self, stops: int) -> None:
        if self.stops != stops:
            raise StateError("a stop came while it was starting")
