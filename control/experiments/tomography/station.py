"""The instruments of a tomograph, and the rules by which all its work uses them."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TypeVar, cast

import trio

from ....acquisition import Batch
from ....devices import (
    Device,
    Event,
    Laser,
    Quantity,
    Setting,
    Shutter,
    Stage,
    StateError,
    StrettoError,
    UnitError,
    magnitude,
)
from ...recording import Eye, Recorder

T = TypeVar("T")


async def in_thread(work: Callable[..., T], *arguments: Any) -> T:
    """A cancellation does not wait for it, or the shutter would stay open meanwhile."""
    return await trio.to_thread.run_sync(work, *arguments, abandon_on_cancel=True)


class Station:
    """Finds the devices that the rig file names for each part."""

    eye: Eye

    def __init__(self, devices: Mapping[str, Device], names: Mapping[str, str | None]) -> None:
        def find(part: str, family: Any) -> Any:
            if isinstance(device := devices.get(names[part] or ""), family):
                return device
            known = [repr(name) for name, each in devices.items() if isinstance(each, family)]
            raise StrettoError(
                f"[tomography] {part}: the rig has no {family.family} {names[part]!r}. "
                f"It has: {', '.join(known) or 'none'}."
            )

        self.shutter: Shutter = find("shutter", Shutter)
        self.stages: dict[str, Stage] = {
            part: find(part, Stage) for part in names if part != "shutter" and names[part]
        }
        """Those of "rotation", "roll", "pitch" and "lateral" that there are."""
        self.rotation: Stage = find("rotation", Stage)
        if len(set(self.stages.values())) < len(self.stages):
            raise StrettoError("[tomography] names one stage for two parts.")
        for part, stage in self.stages.items():
            try:
                self.units(part, 1, "um" if part == "lateral" else "deg")
            except UnitError:
                unit = stage.position.unit
                raise UnitError(f"[tomography] {part} cannot be a stage in {unit}.") from None
        self._devices, self._events = devices, self.shutter.events
        self._lights = [each for each in devices.values() if isinstance(each, Laser)]
        self._stops: dict[Stage, int] = {}
        self._attempt: trio.CancelScope | None = None
        self._lit = self._paused = False
        self._trouble = ""

    @property
    def recorder(self) -> Recorder:
        return cast(Recorder, self._devices["recorder"])

    def units(self, part: str, amount: float, unit: str) -> float:
        """An amount in the unit of a stage's position."""
        return magnitude(Quantity(amount, unit), self.stages[part].position.unit or "")

    async def conditions(self) -> dict[str, Any]:
        """All that must be the same for a projection and its flats."""
        return {
            f"{device.name}.{name}": await each.sample()
            for device in (self.eye.camera, *self._lights)
            for name, each in device.parameters().items()
            if isinstance(each, Setting) and name != "frame_rate"
        }

    @asynccontextmanager
    async def working(self) -> AsyncGenerator[None]:
        """Keeps the instruments for the caller. However it ends, the shutter is then shut."""
        locks: Any = self._devices["locks"]
        held = [each.name for each in (self.eye.camera, self.shutter, *self.stages.values())]
        async with locks.holding(held):
            self._stops = {stage: stage.stops for stage in self.stages.values()}
            self._paused, self._trouble = False, ""
            try:
                with self._events.listening(self._notice, "pause", "resume", "change"):
                    yield
            finally:
                with trio.CancelScope(shield=True):
                    await self.darken()

    async def illuminate(self) -> None:
        if not self._lit:
            await self.shutter.open()
            self._lit = True

    async def darken(self) -> None:
        self._lit = False
        if self.shutter.state.value != "shut" or self._paused:  # whose end would open it again
            await self.shutter.shut()

    def unless_stopped(self) -> None:
        for stage, stops in self._stops.items():
            if stage.stops != stops:
                raise StateError(f"{stage.name} was stopped")

    async def move(self, part: str, position: float) -> None:
        self.unless_stopped()
        setting = self.stages[part].position
        await setting.set(Quantity(round(position, 9), setting.unit or ""))

    async def frames(self, count: int) -> Batch:
        return await self.undisturbed(partial(self.eye.frames, count))

    async def undisturbed(self, work: Callable[[], Awaitable[T]]) -> T:
        """A pause puts the light out, so it cuts `work` short, which is called again afterwards."""
        while True:
            if self._paused:
                await self.shutter.gate.stopwatch.running()
            if self._lit and self.shutter.state.value != "open":
                self._trouble = f"{self.shutter.name} was shut"
            if self._trouble:
                raise StateError(self._trouble)
            with trio.CancelScope() as self._attempt:
                return await work()

    def _notice(self, event: Event) -> None:
        name, _, member = event.source.rpartition(".")
        if event.kind != "change":
            self._paused = event.kind == "pause"
        elif self._lit and not self._paused and member == "state":
            watched = self._devices.get(name) in (self.shutter, *self._lights)
            if watched and event.data["value"] in ("shut", "off"):
                self._trouble = f"the light has gone, since {name} is {event.data['value']}"
        if self._attempt and (self._paused or self._trouble):
            self._attempt.cancel()
