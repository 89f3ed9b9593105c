"""A server's variable: how it is declared, checked at each read, and written and read back."""

import math
import re
import time
from typing import NamedTuple, Protocol, TypeAlias

import msgspec
import trio

from ..core.errors import DeviceError, LimitError, StateError, UnitError
from ..core.gate import Rules
from ..core.parameters import Setting
from ..core.units import Amount, Quantity, difference, magnitude, quantity

DEADLINE = 2.0
"""Seconds for one read, which includes finding the server."""
POLL = 0.05
UNLIMITED = (-math.inf, math.inf)
SEE_SERVER = "check the instrument behind it, and the server's log"

Value: TypeAlias = float | str | bool


class Watched(msgspec.Struct, forbid_unknown_fields=True):
    """An entry of a table's `readings`."""

    name: str
    unit: str | None = None
    max_age: str | None = None


class Driven(Watched):
    """An entry of a table's `settings`."""

    readback: str | None = None
    tolerance: str | float | None = None
    timeout: str = "5 s"
    safe: Value | None = None


class Sample(NamedTuple):
    """All that a server says of a variable."""

    value: Value
    time: float
    """Seconds since 1970, on the server's clock."""
    unit: str | None = None
    """None for text and for a choice."""
    limits: tuple[float, float] = UNLIMITED
    whole: bool = False
    choices: tuple[str | bool, ...] = ()
    writable: bool = False
    alarm: str = ""
    valid: bool = True
    changing: bool = False


class Server(Protocol):
    """What holds the variables."""

    async def fetch(self, name: str) -> Sample: ...

    async def store(self, name: str, number: float, seconds: float) -> None: ...


class Variable:
    """One declared variable, which must stay what it was when first seen."""

    def __init__(self, server: Server, entry: Watched) -> None:
        self.entry, self.source, self.unit = entry, entry.name, entry.unit
        self._server = server
        self._max_age = math.inf if entry.max_age is None else _seconds(entry.max_age)
        self._first: dict[str, Sample] = {}

    async def learn(self) -> Sample:
        first = await self.sample(self.entry.name)
        self.unit = _unit(self.entry.name, first.unit, self.entry.unit)
        return first

    async def sample(self, name: str) -> Sample:
        with trio.move_on_after(DEADLINE):
            now = await self._server.fetch(name)
            first = self._first.setdefault(name, now)
            if (now.unit, now.choices) != (first.unit, first.choices):
                raise DeviceError(
                    f"{name} was in {first.choices or first.unit!r} and is now in "
                    f"{now.choices or now.unit!r}; check the server, and start a new run"
                )
            return now
        raise DeviceError(
            f"no answer for {name} within {DEADLINE:g} s; check the name, that its server runs, "
            "and that this computer can reach it"
        )

    async def read(self) -> Value:
        return (await self._sound_sample()).value

    async def _sound_sample(self) -> Sample:
        now = await self.sample(self.source)
        if not now.valid or (isinstance(now.value, float) and not math.isfinite(now.value)):
            raise DeviceError(f"{self.source} is invalid ({now.alarm or now.value}); {SEE_SERVER}")
        if (age := time.time() - now.time) > self._max_age:
            raise DeviceError(
                f"{self.source} is {age:.1f} s old, past its max_age of {self.entry.max_age}; "
                "check that the server updates it, and that the two clocks agree"
            )
        return now


class Control(Variable):
    """A variable that is also written. With a `readback`, that is what is read."""

    def __init__(self, server: Server, entry: Driven) -> None:
        super().__init__(server, entry)
        self.source = entry.readback or entry.name
        self.choices: tuple[str | bool, ...] = ()
        self._writes: set[trio.CancelScope] = set()
        self.safe, self._driven = entry.safe, entry
        self._timeout = _seconds(entry.timeout)
        self._tolerance, self._whole = 0.0, False

    async def learn(self) -> Sample:
        entry, first = self._driven, await super().learn()
        if first.unit is None and not first.choices:
            raise DeviceError(f"{entry.name} is text, which is only read; declare it in readings")
        self.choices, self._whole = first.choices, first.whole
        if entry.readback:
            back = await self.sample(entry.readback)
            if not {*first.choices} <= {*back.choices} or (first.unit is None) != (
                back.unit is None
            ):
                raise DeviceError(f"{entry.readback} cannot take the values of {entry.name}")
            if back.unit and _unit(entry.readback, back.unit, entry.unit) != self.unit:
                raise UnitError(f"{entry.readback} is in {back.unit}, unlike {entry.name}")
        if entry.tolerance is not None:
            self._tolerance = abs(difference(entry.tolerance, self.unit or ""))
        low, high = first.limits
        if self.safe is not None and not low <= self.number(self.safe) <= high:
            raise LimitError(f"the safe value {self.safe} is past the limits of {entry.name}")
        return first

    def number(self, amount: Amount) -> float:
        """What is sent for a value."""
        if self.choices:
            if not isinstance(amount, str | bool) or amount not in self.choices:
                raise LimitError(f"{amount!r:.80} is none of {', '.join(map(repr, self.choices))}")
            return float(self.choices.index(amount))
        number = magnitude(amount, self.unit or "")
        if self._whole and number != round(number):
            raise LimitError(f"{self.entry.name} holds whole numbers, which {amount} is not")
        return number

    async def write(self, number: float) -> None:
        with trio.CancelScope() as scope:
            self._writes.add(scope)
            try:
                if not (await self.sample(self.entry.name)).writable:
                    raise DeviceError(f"the server does not let this user write {self.entry.name}")
                return await self._write(number, self._timeout, self._timeout)
            finally:
                self._writes.discard(scope)
        raise StateError("a stop came while it was being set")

    async def make_safe(self) -> None:
        while self._writes:  # A motor is stopped before it is given its safe value.
            for scope in self._writes:
                scope.cancel()
            await trio.sleep(0.001)
        if self.safe is not None:
            await self.learn()  # connecting may have failed, for another variable's sake
            await self._write(self.number(self.safe), 0, min(self._timeout, DEADLINE))

    async def _write(self, number: float, completion: float, seconds: float) -> None:
        wanted = self.choices[int(number)] if self.choices else number
        outcome = "the server has not finished; raise `timeout` if it needs longer"
        with trio.move_on_after(seconds):
            await self._server.store(self.entry.name, number, completion)
            while True:
                try:
                    now = await self._sound_sample()
                    if not self._agrees(now.value, wanted):
                        outcome = (
                            f"{self.source} reads {self._show(now.value)}; if it was not ignored, "
                            "give it a longer `timeout` or a wider `tolerance`"
                        )
                    elif now.changing and completion:
                        outcome = f"{self.source} is still changing; give it a longer `timeout`"
                    else:
                        return
                except DeviceError as error:
                    outcome = str(error)
                await trio.sleep(POLL)
        raise DeviceError(
            f"{seconds:g} s after {self.entry.name} was set to {self._show(wanted)}, {outcome}"
        )

    def _agrees(self, now: Value, wanted: Value) -> bool:
        if not (isinstance(now, float) and isinstance(wanted, float)):
            return now == wanted
        rounding = 0 if self._whole else 2**-23  # a server may hold it in single precision
        return math.isclose(now, wanted, rel_tol=rounding, abs_tol=self._tolerance)

    def _show(self, value: Value) -> str:
        return repr(Quantity(value, self.unit or "") if isinstance(value, float) else value)


class ServedSetting(Setting):
    """A setting whose unit, limits and choices come from the server."""

    def __init__(self, control: Control) -> None:
        super().__init__(write=control.write, unit=control.entry.unit or "")
        self._read, self._control = control.read, control
        self.rules = Rules(timeout=math.inf)  # the control has its own deadlines

    def adopt(self, first: Sample) -> None:
        self._unit, self.limits, self.step = self.unit or "", first.limits, float(first.whole)
        safe = self._control.safe
        self.at_rest = None if safe is None else self._control.number(safe)

    def check(self, amount: Amount) -> float:
        number = self._control.number(amount)
        return super().check(number if self._control.choices else amount)

    def update(self, value: float) -> None:
        super().update(self._control.choices[int(value)] if self._control.choices else value)


def _unit(name: str, served: str | None, declared: str | None) -> str | None:
    """The table may name a unit that the server lacks or spells in its own way, but no other."""
    if served is None:
        if declared is not None:
            raise UnitError(f"{name} is not a number, so it has no unit")
        return None
    unit = served if declared is None else declared
    try:
        quantity(f"1 {unit}")
    except UnitError:
        raise UnitError(f'{name} is in {unit!r}; say what that means, as unit = "mA"') from None
    if declared is None and re.fullmatch(r"(deg\w* )?[CF]", served):  # to pint, coulombs or farads
        meant = f'unit = "deg{served[-1]}"'
        raise UnitError(f"{name} is in {served!r}; say what that means, as {meant}")
    if served and served != unit:
        try:
            same = Quantity(1, served) == Quantity(1, unit)
        except UnitError:
            same = True
        if not same:
            raise UnitError(f"the server has {name} in {served}, not {unit}; leave `unit` out")
    return unit


def _seconds(duration: str) -> float:
    if (seconds := magnitude(duration, "s")) <= 0:
        raise LimitError(f"{duration!r} must be above 0")
    return seconds
