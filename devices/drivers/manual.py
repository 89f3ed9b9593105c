"""Instruments that a person works: every call is a question, and the answer is journalled."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import ClassVar, TypeVar

import trio

from ..core.device import Device, command
from ..core.errors import DeviceError, LimitError, StateError, StrettoError
from ..core.parameters import Reading, Setting
from ..core.units import Amount, Quantity, difference, magnitude, quantity
from ..families.laser import Laser
from ..families.pump import Dose, Pump
from ..families.shutter import Shutter
from ..families.stage import Stage, StageStatus
from ..families.temperature import TemperatureController
from ..families.valve import Valve

T = TypeVar("T")

PATIENCE = 55.0
"""Seconds that a safe state waits to be confirmed: a little less than the rack allows."""
TRIES = 10
"""Unusable answers in a row, after which it is not a person who gives them."""
_YES = ("y", "yes", "ok", "done")
_WHEN_DONE = "Press Enter when that is done"


class _Manual(Device):
    """Asks, and remembers what it was told."""

    by_hand = True
    guarded = False

    async def connect(self) -> None:
        self.identity = "worked by hand, so Stretto cannot make it safe"

    async def _ask(self, question: str, understand: Callable[[str], T]) -> T:
        """Asks until `understand` raises no StrettoError. The answer "no" is a failure."""
        if (ask := self.gate.ask) is None:
            raise DeviceError("it is worked by hand, and there is nobody to ask")
        self.gate.open_questions += 1
        try:
            objection = ""
            for _ in range(TRIES):
                self.events.emit("question", self.name, question=question)
                answer = (await ask(f"{self.name}: {objection}{question}")).strip()
                self.events.emit("answer", self.name, question=question, answer=answer)
                if answer.lower() in ("n", "no"):
                    raise DeviceError(f"the answer was no to: {question}")
                try:
                    return understand(answer)
                except StrettoError as error:
                    objection = f"{error}. " if answer else "Enter alone will not do. "
            raise DeviceError(f"no usable answer in {TRIES} tries to: {question}")
        finally:
            self.gate.open_questions -= 1

    async def have_done(self, instruction: str) -> None:
        await self._ask(*_order(instruction))

    async def have_read(self, what: str, unit: str) -> float:
        return await self._ask(f"What is its {what}, in {_symbol(unit)}?", partial(_number, unit))


class _Dial(Setting):
    """A setting that is asked for only while it is not known."""

    def __init__(self, owner: _Manual, what: str, unit: str, lowest: float) -> None:
        super().__init__(self._recall, self._turn, unit=unit, limits=(lowest, math.inf))
        self.known = False
        self._owner, self._what = owner, what

    def update(self, value: float) -> None:
        self.known = True
        super().update(value)

    async def _recall(self) -> float:
        if not self.known:
            self.update(await self._owner.have_read(self._what, self._unit))
        return self.value

    async def _turn(self, value: float) -> None:
        self.known = False
        await self._owner.have_done(f"Set its {self._what} to {Quantity(value, self._unit)}")


class _ManualOutput(_Manual):
    """What may be on from the moment that a person is asked to start it, until they confirm."""

    guarded = True
    _STOP: ClassVar[tuple[str, str]]
    """How to stop it, and the word that confirms that. A stray Enter must not."""
    _live = False
    _failure = ""
    _patience: float | None = None
    """Until when a safe state waits for the stop, once one has asked for it."""

    async def connect(self) -> None:
        await super().connect()
        self._starts: set[trio.CancelScope] = set()
        self._wanted, self._settled = trio.Event(), trio.Event()

    async def run(self) -> None:
        # The question of a stop lives here, so that it stays while those who wait come and go.
        async with trio.open_nursery() as nursery:
            nursery.start_soon(super().run)
            instruction, word = self._STOP
            while True:
                await self._wanted.wait()
                try:
                    question = f"{instruction} NOW. Then type {word}."
                    await self._ask(question, partial(_one_of, (word, *_YES)))
                    self._live, self._patience = False, None
                    await self.make_safe()
                except DeviceError as error:
                    self._failure = str(error)
                    if self._patience is not None:
                        self._patience = -math.inf
                self._settled.set()
                self._wanted, self._settled = trio.Event(), trio.Event()

    async def _start(self, question: str, understand: Callable[[str], T]) -> T:
        if self._wanted.is_set():
            raise StateError("its stop has not been confirmed yet")
        self._live = True
        with trio.CancelScope() as scope:
            self._starts.add(scope)
            try:
                return await self._ask(question, understand)
            finally:
                self._starts.discard(scope)
        raise StateError("a stop came while it was starting")

    async def _stop(self) -> None:
        """Waits for as long as the person takes."""
        for scope in self._starts:
            scope.cancel()
        if self._live:
            self._wanted.set()
            await self._settled.wait()
            if self._live:
                raise DeviceError(self._failure)

    async def _switch_by_hand(self, on: bool, instruction: str) -> None:
        if on:
            await self._start(*_order(instruction))
        elif self._live:
            if self._patience is None:
                self._patience = trio.current_time() + PATIENCE
                self._failure = f"nobody confirmed within {PATIENCE:g} s"
            if trio.current_time() < self._patience:
                with trio.move_on_at(self._patience), suppress(DeviceError):
                    await self._stop()
            if self._live:
                raise DeviceError(f"it is worked by hand, and {self._failure}")


class ManualLaser(_ManualOutput, Laser):
    """A light source whose power is set in `unit`."""

    _STOP = "Switch it off", "off"

    def __init__(self, unit: str = "mW") -> None:
        super().__init__()
        self.power = _Dial(self, "power", _checked(unit), 0)

    @command(stops=True)
    async def off(self) -> None:
        """Has the light switched off."""
        await self._stop()

    async def _switch(self, on: bool) -> None:
        await self._switch_by_hand(on, "Switch it on")


class ManualShutter(_ManualOutput, Shutter):
    """A shutter, or a card in the beam."""

    _STOP = "Shut it", "shut"

    @command(stops=True)
    async def shut(self) -> None:
        """Has the light blocked."""
        await self._stop()

    async def _switch(self, on: bool) -> None:
        await self._switch_by_hand(on, "Open it")


class ManualPump(_ManualOutput, Pump):
    """A pump or a syringe. While it runs, volumes come from its rate and the clock."""

    _STOP = "Stop it", "stopped"

    def __init__(self, capacity: str = "10 mL", budget: str | None = None) -> None:
        super().__init__(capacity, budget)
        self.rate = _Dial(self, "rate", "uL/min", 0)

    @command(stops=True)
    async def stop(self) -> None:
        """Has the pump stopped."""
        await self._stop()

    async def _switch(self, on: bool) -> None:
        if not on:
            return await self._switch_by_hand(False, "")
        if not self._live:
            self._move(False)  # nothing flows while the person walks over
        if not self._dose:
            try:
                await self._switch_by_hand(True, f"Start it at {self._rate()}")
            finally:
                self._move(self._live)

    async def _see_through(self, dose: Dose) -> None:
        def understand(answer: str) -> float:
            volume = dose.volume if answer.lower() in ("", *_YES) else _number("uL", answer)
            if volume < 0:
                raise LimitError(f"{answer!r} is below 0")
            return volume

        rate, began = self._rate(), trio.current_time()
        question = (
            f"Pump {Quantity(dose.volume, 'uL')} at {rate}, and stop it. "
            f"{_WHEN_DONE}, or type how many µL went out."
        )
        volume = None
        try:
            with suppress(StateError):  # a stop ends a dose early
                volume = await self._start(question, understand)
                self._live = False
        finally:
            most = min(dose.volume, magnitude(rate, "uL/s") * (trio.current_time() - began))
            self._volume += most if volume is None else volume

    def _rate(self) -> Quantity:
        return Quantity(self.rate.value, "uL/min")


class ManualBath(_Manual, TemperatureController):
    """A bath with a dial and a thermometer."""

    def __init__(self) -> None:
        super().__init__()
        self.setpoint = self._dial = _Dial(self, "setpoint", "degC", -273.15)
        self.temperature = Reading(partial(self.have_read, "temperature", "degC"), unit="degC")

    @command(timeout=math.inf, passive=True)
    async def wait_until_stable(
        self,
        within: Amount = "0.1 K",
        hold: Amount = "10 s",
        timeout: Amount = "1 h",  # noqa: ASYNC109 (as in the family)
    ) -> Quantity:
        """Returns the temperature that the person reads once it has stayed near the setpoint."""
        tolerance, held = difference(within, "K"), Quantity(magnitude(hold, "s"), "s")
        seconds, target = magnitude(timeout, "s"), await self.setpoint.get()

        def understand(answer: str) -> Quantity:
            now = Quantity(_number("degC", answer), "degC")
            if abs(now.magnitude - target.magnitude) > tolerance + 1e-9:
                raise LimitError(f"{now} is not that near yet")
            return now

        with trio.move_on_after(seconds):
            now = await self._ask(
                f"Wait until it has stayed within {tolerance:g} K of {target} for {held}. "
                "Then type its temperature, in °C.",
                understand,
            )
            self.temperature.update(now.magnitude)
            return now
        raise DeviceError(f"not stable within {within} of {target} after {timeout}")

    @command(timeout=math.inf)
    async def ramp(self, to: Amount, rate: Amount) -> None:
        """Has the setpoint led to `to`, at a rate such as "1 K/min"."""
        end, speed = self.setpoint.check(to), Quantity(magnitude(rate, "K/min"), "K/min")
        if speed.magnitude <= 0:
            raise LimitError(f"the rate of {rate} must be above 0, also for cooling")
        self._dial.known = False
        await self.have_done(f"Lead its setpoint to {Quantity(end, 'degC')} at {speed}")
        self.setpoint.update(end)


class ManualStage(_Manual, Stage):
    """A micrometer screw or a dial, whose scale is in `unit`."""

    def __init__(self, unit: str = "mm") -> None:
        super().__init__(_checked(unit))
        self._place: float | None = None

    async def _status(self) -> StageStatus:
        if self._place is None:
            self._place = await self.have_read("position", self._unit)
        return StageStatus(self._place)

    async def _go(self, target: float) -> None:
        self._place = None
        await self.have_done(f"Move it to {Quantity(target, self._unit)}")
        self._place = target

    async def _go_home(self) -> None:
        await self._go(0.0)

    async def _brake(self) -> None:
        """Withdrawing the question has stopped the hand."""

    async def _halt(self) -> None:
        await self._brake()  # and nobody is asked where it has stopped until that is needed


class ManualValve(_Manual, Valve):
    """A valve with a handle, or a tube that is moved from vial to vial."""

    def __init__(self, ports: dict[str, int]) -> None:
        super().__init__(ports)
        self._place: int | None = None

    async def _turn(self, position: int) -> None:
        self._place = None
        await self.have_done(f"Turn it to {self._names[position]} (position {position})")
        self._place = position

    async def _position(self) -> int:
        if self._place is None:
            places = {name.lower(): place for name, place in self.ports.items()}
            question = f"Which port is it at: {', '.join(self.ports)}?"
            self._place = places[await self._ask(question, partial(_one_of, tuple(places)))]
        return self._place


def _order(instruction: str) -> tuple[str, Callable[[str], str]]:
    return f"{instruction}. {_WHEN_DONE}, or type no.", partial(_one_of, ("", *_YES))


def _one_of(words: tuple[str, ...], answer: str) -> str:
    if answer.lower() not in words:
        raise StrettoError(f"{answer!r:.80} is not an answer to this")
    return answer.lower()


def _number(unit: str, answer: str) -> float:
    """A bare number is in the unit that the question names."""
    given = quantity(answer)
    return magnitude(answer if given.unit else Quantity(given.magnitude, unit), unit)


def _symbol(unit: str) -> str:
    return str(Quantity(1, unit)).partition(" ")[2]


def _checked(unit: str) -> str:
    if not quantity(f"1 {unit}").unit:
        raise StrettoError(f"{unit!r} names no unit")
    return unit
