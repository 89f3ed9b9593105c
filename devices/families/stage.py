"""Linear and rotary stages: unhomed, ready, moving or at fault. The safe state is at rest."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from typing import NamedTuple

import trio

from ..core.device import Device, command
from ..core.errors import DeviceError, LimitError, StateError, UnitError
from ..core.gate import Rules
from ..core.parameters import Setting
from ..core.units import Amount, Quantity, magnitude, quantity
from .halting import halt_or_fail

POLL = 0.01
STALL = 10.0
"""Seconds that a move may go on without getting any nearer."""
HOMING = 600.0
BRAKING = 2.5
AT_REST = ("ready", "unhomed")
_UNITS = ("nm", "um", "mm", "deg", "rad", "mrad", "urad")


def measure(amount: str) -> tuple[float, str]:
    """The number and unit of a length or an angle, without the wait for pint."""
    given = quantity(amount)
    unit = re.sub("^[µμ]", "u", given.unit).replace("°", "deg")
    if unit not in _UNITS or not math.isfinite(given.magnitude):
        raise UnitError(f"{amount!r} must be a length or an angle, in {', '.join(_UNITS)}")
    return given.magnitude, unit


class StageStatus(NamedTuple):
    """What a stage's controller says of it."""

    position: float
    moving: bool = False
    homed: bool = True
    trouble: str = ""
    """What has gone wrong since the last move began, such as a stall, with its remedy."""


class _Position(Setting):
    def __init__(self, stage: "Stage", unit: str) -> None:
        super().__init__(stage._read, stage._move, unit=unit)  # pyright: ignore[reportPrivateUsage]
        self.rules = Rules(AT_REST, undo="stop", timeout=math.inf)


class Stage(Device, ABC):
    """One axis. Its driver starts and stops moves; limits, backlash and waiting are done here.

    Positions are in `unit`. With a `step`, only its multiples are sent. A move counts as arrived
    within `tolerance`. With a `backlash`, every move ends in the direction of its sign.
    A driver's `connect` sets `position.limits` to the travel, and then calls this one's.
    """

    family = "stage"
    states = ("unhomed", "ready", "moving")
    safe_order = 1

    def __init__(
        self, unit: str, backlash: Amount | None = None, *, step: float = 0, tolerance: float = 0
    ) -> None:
        super().__init__("ready")
        self.position: Setting = _Position(self, unit)
        self._unit = unit
        self._step = self.position.step = step
        self._tolerance = max(tolerance, step / 2, 1e-9)
        self._backlash = 0.0 if backlash is None else magnitude(backlash, unit)
        self._aim = math.nan  # the last target, if the stage got there with its play taken up
        self._homed = False
        self._trip: trio.CancelScope | None = None
        self._braking = trio.Lock()

    @abstractmethod
    async def _status(self) -> StageStatus: ...

    @abstractmethod
    async def _go(self, target: float) -> None:
        """Starts a move to an absolute position."""

    @abstractmethod
    async def _go_home(self) -> None:
        """Starts a move to the home position, which gives the stage its reference."""

    @abstractmethod
    async def _brake(self) -> StageStatus | None:
        """Tells the stage to stop, ahead of any queued exchange. It may read the status, too."""

    async def connect(self) -> None:
        await self._look()

    @command(states=AT_REST, undo="stop", timeout=math.inf)
    async def home(self) -> None:
        """Goes to the home position. A homed stage stays put if its limits leave that out."""
        async with self._alone() as status:
            if status.homed and not self.position.limits[0] <= 0 <= self.position.limits[1]:
                return
            async with self._under_way():
                await self._go_home()
                with trio.move_on_after(HOMING):
                    status = await self._come_to_rest()
                    if status.trouble or not status.homed:
                        why = status.trouble or "check that nothing is in its way"
                        raise DeviceError(f"homing failed: {why}")
                    return
                raise DeviceError(f"it had not found its home after {HOMING:g} s")

    @command(states=AT_REST, undo="stop", timeout=math.inf)
    async def move_by(self, distance: Amount) -> Quantity:
        """Moves by a distance, and returns the new position."""
        way = magnitude(distance, self._unit)
        if abs(self._whole(way) - way) > 0.01 * abs(way):
            raise LimitError(
                f"it moves in steps of {self._show(self._step)}, so {distance} would be "
                f"{self._show(self._whole(way))}; ask for that, or set its position"
            )
        await self._move(way, relative=True)
        return await self.position.get()

    @command(stops=True)
    async def stop(self) -> None:
        """Stops the stage, and returns once it is at rest. A move under way raises StateError."""
        await self.make_safe()

    async def make_safe(self) -> None:
        if self._trip:
            self._trip.cancel()
        await self._halt()

    async def _halt(self) -> None:
        # One at a time: some controllers take a second stop as an order to skip the ramp.
        async with self._braking:
            status = await self._brake()
            with trio.move_on_after(BRAKING):
                await self._come_to_rest(status=status)
                return
            raise DeviceError(f"it still moves {BRAKING:g} s after it was told to stop")

    async def _move(self, target: float, relative: bool = False) -> None:
        async with self._alone() as status:
            if not status.homed:
                raise StateError(
                    "it is not homed, so neither its position nor its limits are known; "
                    f"make sure that its way is clear, and `await rig.{self.name}.home()` first"
                )
            settled = abs(status.position - self._aim) <= self._tolerance
            # From the last target, or the small errors of a series of moves would add up.
            start = self._aim if settled else status.position
            if relative:
                target = self.position.check(Quantity(round(start + target, 9), self._unit))
            if not (settled and target == self._aim):
                async with self._under_way():
                    for waypoint in self._route(start, target, settled):
                        await trio.lowlevel.checkpoint_if_cancelled()
                        await self._go(waypoint)
                        self._check_arrival(await self._come_to_rest(waypoint), waypoint)
                self._aim = target

    def _route(self, start: float, target: float, settled: bool) -> list[float]:
        end, play = self.position.nearest(target), self._backlash
        ahead = (target - start) * math.copysign(1, play)
        if not play or ahead >= (0 if settled else abs(play)):
            return [end]
        turn = self.position.nearest(target - play)
        if abs(end - turn) < abs(play) - self._step - 1e-9:
            self.warn(
                f"{self._show(target)} is too near a limit to take up all the backlash, so "
                f"{self.name} may be off by {self._show(abs(play) - abs(end - turn))}"
            )
        return [end] if turn == end else [turn, end]

    def _whole(self, length: float) -> float:
        return round(length / self._step) * self._step if self._step else length

    def _check_arrival(self, status: StageStatus, target: float) -> None:
        if status.trouble or not status.homed or abs(status.position - target) > self._tolerance:
            why = status.trouble or (
                "check that nothing blocks it and nothing else moves it"
                if status.homed
                else "it has lost its reference; home it again"
            )
            raise DeviceError(
                f"it was sent to {self._show(target)} and stopped at "
                f"{self._show(status.position)}: {why}"
            )

    async def _come_to_rest(
        self, target: float | None = None, status: StageStatus | None = None
    ) -> StageStatus:
        nearest, since = math.inf, trio.current_time()
        status = await self._look(status)
        while status.moving:
            if target is None or abs(status.position - target) < nearest:
                nearest, since = abs(status.position - (target or 0)), trio.current_time()
            elif trio.current_time() - since > STALL:
                raise DeviceError(
                    f"it has stalled at {self._show(status.position)}, on its way to "
                    f"{self._show(target)}; check that nothing blocks it"
                )
            await trio.sleep(POLL)
            status = await self._look()
        return status

    @asynccontextmanager
    async def _alone(self) -> AsyncGenerator[StageStatus]:
        """Gives the stage to one call, which a stop cancels, so that it sends nothing more."""
        if self._trip:
            raise StateError("another call is moving it; wait for that, or stop it")
        try:
            with trio.CancelScope() as self._trip:
                if (status := await self._look()).moving:
                    raise StateError("something else is moving it; wait for that, or stop it")
                await trio.lowlevel.checkpoint_if_cancelled()
                yield status
                return
            raise StateError(f"it was stopped on the way, at {self._show(self.position.value)}")
        finally:
            self._trip = None

    @asynccontextmanager
    async def _under_way(self) -> AsyncGenerator[None]:
        """However the block ends, the stage is at rest afterwards, or at fault."""
        self._aim = math.nan
        self.enter("moving")
        try:
            yield
        except BaseException:
            await halt_or_fail(self, self._halt)
            raise
        finally:
            self.enter("ready" if self._homed else "unhomed")

    async def _look(self, status: StageStatus | None = None) -> StageStatus:
        status = status or await self._status()
        self.position.value, self._homed = status.position, status.homed
        if self.state.value != "moving":
            self.enter("ready" if status.homed else "unhomed")
        return status

    async def _read(self) -> float:
        return (await self._look()).position

    def _show(self, length: float | None) -> str:
        return "an unknown place" if length is None else f"{Quantity(length, self._unit):.7g}"
