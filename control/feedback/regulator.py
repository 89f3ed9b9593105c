"""One PID loop in the rig's process: when it steps, when it holds, and what it leaves."""

import math
from collections.abc import AsyncGenerator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import TYPE_CHECKING, Any, cast

import trio

from ...devices import (
    Amount,
    Caller,
    Device,
    DeviceError,
    Laser,
    LimitError,
    Quantity,
    Rack,
    Setting,
    Stage,
    StateError,
    StrettoError,
    UnitError,
    caller,
    difference,
    magnitude,
    quantity,
)
from ..conditions import needs_light
from ..polling import next_look
from .backlog import Score
from .exposure import tuning_held
from .lighting import Lighting
from .pid_rule import PidRule
from .plans import Loop

if TYPE_CHECKING:
    from ..safety import Locks

_OFF = ("off", "starting", "shut", "stopped", "paused", "standby")
_PUT_BACK, _COMPILING = 15.0, 60.0  # seconds


class Regulator:
    """Works while `running`, in the name of the job that called that."""

    def __init__(self, name: str, loop: Loop, host: Device, rack: Rack, rehearsal: bool) -> None:
        self.name, self._loop, self._host, self._rack = name, loop, host, rack
        self._reading, setting = rack.parameter(loop.reading), rack.parameter(loop.setting)
        if not isinstance(setting, Setting):
            raise StrettoError(f"{loop.setting} cannot be set")
        self._setting, self._unit = setting, setting.unit or ""
        self._lighting = Lighting(rack.devices.values())
        self._optical = needs_light(self._reading)
        self._blind = rehearsal and self._reading.device.family == "graph"
        self._thermal = _is_temperature(self._reading.unit)
        self._finished = False
        self.found: float | None = None
        """The setting's value before the loop, to which it is put back."""
        self.target: Amount = loop.target

    @asynccontextmanager
    async def running(self) -> AsyncGenerator[None]:
        async with trio.open_nursery() as nursery:
            await nursery.start(self._work)
            yield
            nursery.cancel_scope.cancel()

    def aim(self, target: Amount) -> None:
        self._rule.target, self.target = self._target(target), target

    async def finish(self) -> Score:
        self._finished = True
        return Score()

    async def _work(self, task_status: trio.TaskStatus[None]) -> None:
        loop, locks = self._loop, cast("Locks", self._rack.devices["locks"])
        plan = *self._gains(), *self._limits(), self._target(self.target)
        # A caller of its own, so that the lock also keeps out the job that began it.
        caller.set(_Deputy(self.name, caller.get()))
        async with locks.holding([loop.setting]), self._imaging():
            found: Any = await self._setting.get()
            if found is None:
                raise StateError(f"{loop.setting} has no value to start from; set it first")
            self._rule, self._stops = PidRule(*plan, found.magnitude), self._setting.device.stops
            self.found = before = found.magnitude if self.found is None else self.found
            before = min(max(before, self._setting.limits[0]), self._setting.limits[1])
            async with self._pledging(before):
                task_status.started()
                try:
                    await self._regulate(found.magnitude)
                except StrettoError as error:
                    error.args = (f"{self.name}: {error}",)
                    raise
                finally:
                    if not (self._finished and loop.keep):
                        with locks.overriding():
                            await self._put_back(before)

    def _pledging(self, found: float) -> AbstractAsyncContextManager[object]:
        """The guardian starts no move, and does not go back on a safe state."""
        setting = self._setting
        if setting.overrides_a_stop:
            return nullcontext()
        return self._rack.pledging(setting, found)

    @asynccontextmanager
    async def _imaging(self) -> AsyncGenerator[None]:
        """A graph must first be compiled, and exposure tuning would work against the loop."""
        graph = self._reading.device.family == "graph" and not self._blind
        with tuning_held(self._rack) if graph else nullcontext():
            if graph:
                await self._read(_COMPILING)
            yield

    async def _regulate(self, sent: float) -> None:
        loop, rule, now = self._loop, self._rule, trio.current_time
        held, warned, trouble = "", False, ""
        good, taken = now(), -math.inf
        while True:
            if not (why := self._reason_to_hold()):
                began = now()
                value, trouble = await self._read(max(good + loop.stale_after - began, loop.every))
                why = self._reason_to_hold()
                if not (why or trouble) and now() - self._reading.age > taken + 1e-6:
                    before, taken = taken, now() - self._reading.age
                    output, good = rule.step(value, taken - before), taken
                    if (output := self._setting.nearest(output, (rule.low, rule.high))) != sent:
                        await self._setting.set(Quantity(sent := output, self._unit))
                elif not why and now() - good >= loop.stale_after:
                    raise DeviceError(
                        f"{loop.reading} has had no usable value for {loop.stale_after:g} s "
                        f"({trouble or 'no new one came'})"
                    )
            if why or trouble:
                rule.restart()
            if why:
                good = now()
            if why != held:
                self._host.events.emit("hold", self._host.name, reaction=self.name, why=why)
                if why and not (warned or self._host.gate.stopwatch.paused):
                    self._host.warn(f"{self.name} holds its output while {why}")
                    warned = True
            held = why
            await next_look(loop.every)

    async def _read(self, seconds: float) -> tuple[float, str]:
        """The reading's value, or what is wrong with it."""
        with trio.move_on_after(seconds):
            try:
                value = await self._reading.get()
            except DeviceError as error:
                return math.nan, str(error)
            value = value.magnitude if isinstance(value, Quantity) else value
            if value is not None and not isinstance(value, int | float):
                raise StrettoError(f"{self._loop.reading} reads {value!r:.80}, not a number")
            if value is None or not math.isfinite(value):
                return math.nan, f"it reads {value}"
            if self._reading.age > self._loop.stale_after:
                return math.nan, "no new one came"
            return value, self._reading.device.fault
        return math.nan, "no answer"

    def _reason_to_hold(self) -> str:
        """Where the output can have no effect on the reading, the loop would run to a limit."""
        device = self._setting.device
        if self._made_safe:
            raise StateError(f"{device.name} was stopped")
        if self._host.gate.stopwatch.paused and not self._thermal:
            return "the protocol is paused"
        if device.state.value in _OFF:
            return f"{device.name} is {device.state.value}"
        if (self._optical or isinstance(device, Laser)) and self._dark:
            return "there is no light"
        return "a dry run has no images" if self._blind else ""

    @property
    def _dark(self) -> bool:
        dark, device = self._lighting.dark, self._setting.device
        # A laser that is on at no power is dark too, but its own loop must be able to raise it.
        return bool(dark) and not (isinstance(device, Laser) and dark.thing == "laser")

    @property
    def _made_safe(self) -> bool:
        return self._setting.overrides_a_stop and self._setting.device.stops != self._stops

    async def _put_back(self, found: float) -> None:
        """Also for a job that has been stopped, as a bath's safe state is to go on as it is."""
        setting, device = self._setting, self._setting.device
        if isinstance(device, Stage) or self._made_safe or device.state.value == "standby":
            return
        caller.set(Caller(self._host.name))
        value = Quantity(found, self._unit)
        try:
            with trio.fail_after(_PUT_BACK, shield=True):
                await setting.set(value)
        except (StrettoError, trio.TooSlowError) as error:
            problem = f"{self.name} could not put {self._loop.setting} back to {value}: {error}"
            if self._finished:
                raise DeviceError(problem) from None
            self._host.warn(problem)
        if self._made_safe:  # meanwhile, and the safe state must have the last word
            with trio.CancelScope(shield=True):
                await self._rack.secure(device)

    def _target(self, target: Amount) -> float:
        try:
            return magnitude(target, self._reading.unit or "")
        except UnitError as error:
            raise UnitError(f"the target for {self._loop.reading}: {error}") from None

    def _gains(self) -> tuple[float, float, float]:
        ratio = f"({self._unit or 1})/({self._reading.unit or 1})"
        gains: list[float] = []
        for name, gain, time in zip(("kp", "ki", "kd"), self._loop.gains, ("", "/s", "*s")):  # noqa: B905
            try:
                given = quantity(gain or 0)
                amount = Quantity(given.magnitude, given.unit or "dimensionless")
                gains.append(given.magnitude and difference(amount, ratio + time))
            except UnitError:
                like = f"{self._unit or 1}{_per(self._reading.unit or '')}{time}"
                raise UnitError(f"{name} is {gain!r}, but needs a unit like {like}") from None
        if not any(gains[:2]) or min(gains) < 0 < max(gains):
            raise StrettoError("give kp, ki or both, and all gains with the same sign")
        return gains[0], gains[1], gains[2]

    def _limits(self) -> tuple[float, float]:
        given = self._loop.limits
        low, high = map(self._setting.check, given) if given else self._setting.limits
        if not -math.inf < low < high < math.inf:
            raise LimitError(
                f"give limits=(low, high) within which {self._loop.setting} is to stay"
            )
        return low, high


class _Deputy(Caller):
    """Not a job, so that a pause leaves it to the loop whether to hold."""

    def will_need(self, device: Device, undo: str) -> None:
        if self.parent:
            self.parent.will_need(device, undo)


def _per(unit: str) -> str:
    """Division by a unit, without the brackets that amounts may not have."""
    over, *under = unit.split("/")
    return f"/{over}" * (over not in ("", "1")) + "".join(f"*{part}" for part in under)


def _is_temperature(unit: str | None) -> bool:
    return unit in ("degC", "degF", "K", "mK", "°C", "°F", "kelvin")
