"""Pumps that measure out a dose themselves, and are watched for as long as they run."""

import math
from abc import abstractmethod
from contextlib import suppress

import trio

from ..core.errors import DeviceError, StateError
from ..core.units import Amount
from .pump import Dose, Pump

_POLL = 0.1  # s
_STOP_TIME = 2.5  # s
_MISSES = 3  # polls in a row without an answer
_OVERDUE = 0.02, 1.0  # a dose may outlast the clock's reckoning by this share, and these seconds


class DosingPump(Pump):
    """A pump that stops by itself at the end of a dose. Any other stop of its own is a fault.

    A driver ends `connect` with `_learn`, and holds `_turn` while it changes the rate.
    """

    def __init__(self, capacity: Amount, budget: Amount | None = None) -> None:
        super().__init__(capacity, budget)
        self._turn = trio.StrictFIFOLock()
        self._stopping = trio.StrictFIFOLock()
        self._spell = 0  # counts starts and stops, so that news of an earlier one is ignored
        self._watched = False
        self._ours = False  # unlike a pump that was found running
        self._dosed = False

    @abstractmethod
    def _rounded(self, volume: float) -> float:
        """The dose in µL as the wire would carry it. Refuses one that it cannot."""

    @abstractmethod
    async def _load(self, volume: float | None) -> None:
        """Readies the stopped pump for a dose in µL, or with None for pumping without end."""

    @abstractmethod
    async def _go(self) -> None:
        """Sends the start, once only."""

    @abstractmethod
    async def _rest(self) -> None:
        """Stops the pump, ahead of all else, and raises unless it confirms."""

    @abstractmethod
    async def _ending(self, volume: float | None) -> str | None:
        """None while it pumps; else what stopped it, or "" if it has finished that dose."""

    async def _moved(self) -> float | None:
        """The µL of the latest dose that went out, if the instrument counts them."""
        return None

    async def make_safe(self) -> None:
        self._spell += 1
        self._watched = False  # nor is a dead-man timer fed any more
        try:
            with trio.fail_after(_STOP_TIME, shield=True):
                async with self._stopping:
                    await self._rest()
                    await self._settle()
        except (DeviceError, trio.TooSlowError) as error:
            why = str(error) or "no answer in time"
            if self._moving:
                self.fail(f"it could not be made safe: {why}")
            raise DeviceError(why) from None

    def fail(self, reason: str) -> None:
        super().fail(reason)
        self._move(self._moving)  # wakes whoever awaits a dose

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(super().run)
            while True:
                while not self._watched:
                    await self._changed.wait()
                await self._watch()

    def _learn(self, rate: float, running: bool) -> None:
        self.rate.value = rate
        self._watched = running
        self._move(running)
        self.enter("running" if running else "stopped")

    def _plan(self, volume: float) -> Dose:
        return super()._plan(self._rounded(volume))

    async def _switch(self, on: bool) -> None:
        if not on:
            return await self.make_safe()
        if self._ours and self._watched:
            return
        spell, dose = self._spell, self._dose
        try:
            async with self._turn:
                if self._ours and self._watched:
                    return
                self._watched = False
                self._move(False)  # loading takes time, in which nothing flows
                if not self.rate.value:
                    raise StateError("the rate is 0; set it first")
                await self._load(dose and dose.volume)
                if self._spell != spell:
                    raise StateError("a stop came while it was starting")
                self._ours = True
                self._move(True)
                await self._go()
                if self._spell != spell:
                    raise StateError("a stop came while it was starting")
                self._watched = True
                self._move(True)
        except BaseException:
            await self._halt()
            raise

    async def _settle(self) -> None:
        """Replaces the clock's reckoning of a dose by what the instrument knows."""
        self._move(False)
        if (dose := self._dose) and self._ours:
            moved = dose.volume if self._dosed else None
            with suppress(DeviceError), trio.move_on_after(0.5):  # else the clock will do
                moved = moved or await self._moved()
            reckoned = min(self._volume - dose.before, dose.volume)
            self._volume = dose.before + (reckoned if moved is None else moved)
        self._spell += 1
        self._ours = self._dosed = False
        self._dose = None
        self._move(False)
        self.enter("stopped")

    async def _see_through(self, dose: Dose) -> None:
        while self._dose is dose and not self.fault:
            await self._changed.wait()

    def _allowance(self) -> float:
        return math.inf if self._dose else self._budget  # a dose fits the budget, and is watched

    async def _watch(self) -> None:
        """Follows one spell of pumping to its end."""
        spell, dose, misses = self._spell, self._dose, 0
        while True:
            await trio.sleep(_POLL)
            if self._spell != spell or not self._watched or self._dose is not dose:
                return
            late = dose and self._account() > self._overdue(dose)
            try:
                ending, misses = await self._ending(dose and dose.volume), 0
            except DeviceError as error:
                misses += 1
                ending = f"it stopped answering: {error}" if misses == _MISSES else None
            if ending is None and late and not misses:
                ending = "it did not end its dose in time; check its calibration"
            if ending is not None and self._spell == spell and self._watched:
                break
        self._dosed = bool(dose and not ending)
        if self._ours and not self._dosed:
            self.fail(ending or "it stopped by itself; check its panel")
        await self._halt()

    def _overdue(self, dose: Dose) -> float:
        return dose.before + dose.volume * (1 + _OVERDUE[0]) + self._flow * _OVERDUE[1]
