"""Temperature controllers that have a standby and alarms of their own, as real ones do."""

from abc import ABC, abstractmethod
from contextlib import suppress

import trio

from ..core.device import command
from ..core.errors import DeviceError
from .temperature import TemperatureController

_POLL = 2.0  # s


class Thermostat(TemperatureController, ABC):
    """Setting the setpoint starts one that is on standby. One that stops by itself is at fault.

    A driver passes `_regulate_at` as its setpoint's `write`, and ends `connect` with `_learn`.
    """

    def __init__(self) -> None:
        super().__init__()
        self._turn = trio.StrictFIFOLock()

    @abstractmethod
    async def _aim(self, setpoint: float) -> None:
        """Writes the setpoint, and reads it back."""

    @abstractmethod
    async def _switch(self, on: bool) -> None: ...

    @abstractmethod
    async def _condition(self) -> tuple[bool, str]:
        """Whether it regulates, and any alarm that keeps it from doing so, with its remedy."""

    @command(stops=True)
    async def standby(self) -> None:
        """Stops heating and cooling, until the setpoint is set again."""
        async with self._turn:
            await self._change(on=False)

    async def alarms(self) -> list[str]:
        async with self._turn:
            _, alarm = await self._condition()
        return [alarm] if alarm else []

    async def run(self) -> None:
        while not self.fault:
            await trio.sleep(_POLL)
            async with self._turn:
                # It regulates without us, so silence matters only to a call that needs an answer.
                with suppress(DeviceError):
                    await self._look()

    async def _learn(self) -> None:
        self.enter("standby")
        if alarm := await self._look():
            self.warn(alarm)

    async def _look(self) -> str:
        on, alarm = await self._condition()
        if on and not alarm:
            self.enter("regulating")
        elif self.state.value == "regulating":
            self.fail(alarm or "it stopped regulating by itself; check its power and its panel")
        return self.fault or alarm

    async def _regulate_at(self, setpoint: float) -> None:
        stops = self.stops
        async with self._turn:
            if problem := await self._look():
                raise DeviceError(problem)
            with trio.CancelScope(shield=True):  # or a value that it refused might stay
                await self._aim(setpoint)
            if self.state.value == "standby" and self.stops == stops:
                await self._change(on=True)
                self.warn("it was on standby and has been started; it goes on after the run")

    async def _change(self, on: bool) -> None:
        self.enter("standby")  # first, or the stop would pass for one that it made by itself
        await self._switch(on)
        problem = await self._look()
        if not self.fault and (self.state.value == "regulating") != on:
            raise DeviceError(problem or f"it would not {'start' if on else 'stop'}; see its panel")
