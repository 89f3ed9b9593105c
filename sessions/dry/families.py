"""A twin for each family of instruments: the family's own rules, with no instrument behind them."""

import math
import threading
from collections.abc import AsyncGenerator, Mapping
from contextlib import asynccontextmanager
from typing import Any, cast

import numpy as np
import trio

from ...devices import (
    Camera,
    Device,
    FrameInfo,
    Laser,
    Pump,
    Quantity,
    Reading,
    Setting,
    Shutter,
    Slots,
    Stage,
    StageStatus,
    TemperatureController,
    Valve,
    command,
    magnitude,
    quantity,
    stream,
)
from ...devices.simulated.model import Lag
from ..relay.following import FrameStream
from ..relay.shrinking import shrunk_shape
from .report import Report, clock

ROOM = 21.0
Table = Mapping[str, Any]


class Twin(Device):
    """Stands for any device. It makes the parameters that it models; the rest are copied."""

    guarded = False
    report: Report

    def __init__(self, original: Any, table: Table) -> None:
        Device.__init__(self)

    def guess(self, text: str) -> None:
        self.report.assume(f"{self.name} {text}")


class TwinLaser(Twin, Laser):
    def __init__(self, original: Laser, table: Table) -> None:
        Laser.__init__(self)
        if isinstance(output := getattr(original, "output", None), Reading):
            self.output = Reading(self._shining, unit=output.unit)

    async def _shining(self) -> float:
        power = Quantity(self.power.value, self.power.unit or "")
        return magnitude(power, self.output.unit or "") * (self.state.value == "on")

    async def _switch(self, on: bool) -> None:
        pass


class TwinShutter(Twin, Shutter):
    def __init__(self, original: Shutter, table: Table) -> None:
        Shutter.__init__(self)
        self.state.value = "open" if table.get("open") else "shut"

    async def _switch(self, on: bool) -> None:
        pass


class TwinPump(Twin, Pump):
    """It reports a budget that is spent and pumps on, so that the whole volume becomes known."""

    def __init__(self, original: Pump, table: Table) -> None:
        Pump.__init__(self, "1e12 uL")
        self.allowed: float = original._budget  # pyright: ignore[reportPrivateUsage]
        self.remaining = Reading(self._left, unit="uL")

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(super().run)
            while await self._short_of(self.allowed + 1e-3):
                pass
            budget = f"its budget of {self.allowed:g} µL"
            self.report.breach(self.name, f"{self.name}: {budget} is spent")

    async def _left(self) -> float:
        return max(0.0, self.allowed - self.pumped)

    async def _switch(self, on: bool) -> None:
        pass


class TwinBath(Twin, TemperatureController):
    def __init__(self, original: TemperatureController, table: Table) -> None:
        TemperatureController.__init__(self)
        self._lag = magnitude(table.get("lag", "60 s" if original.guarded else "0.7 s"), "s")
        self._water = Lag(ROOM, self._lag)
        self._unit, limits = original.setpoint.unit or "degC", original.setpoint.limits
        room = magnitude(f"{ROOM} degC", self._unit)
        self.setpoint = Setting(write=self._aim, unit=self._unit, value=room, limits=limits)
        self.temperature = Reading(self._measure, unit="degC", value=ROOM)

    async def _aim(self, setpoint: float) -> None:
        self.guess(f"starts at {ROOM:g} °C, and follows with a time constant of {clock(self._lag)}")
        self._water.aim(self.events.now(), magnitude(Quantity(setpoint, self._unit), "degC"))

    async def _measure(self) -> float:
        return round(self._water.at(self.events.now()), 4)


class TwinValve(Twin, Valve):
    def __init__(self, original: Valve, table: Table) -> None:
        Valve.__init__(self, original.ports)
        self._at = next(iter(self.ports.values()))

    async def _turn(self, position: int) -> None:
        await trio.sleep(0.2)
        self._at = position

    async def _position(self) -> int:
        return self._at


class TwinStage(Twin, Stage):
    def __init__(self, original: Stage, table: Table) -> None:
        Stage.__init__(self, original.position.unit or "")
        self.position.limits = original.position.limits
        self._now = StageStatus(0.0, homed=table.get("homed", True))

    async def _status(self) -> StageStatus:
        return self._now

    async def _go(self, target: float) -> None:
        setting: Setting | None = getattr(self, "speed", None)
        # One that is not known has been put at its lower limit.
        speed = setting.value if setting and setting.value > setting.limits[0] else None
        if not speed:
            self.guess("is homed and at 0, and takes 1 s for a move")
        await trio.sleep(abs(target - self._now.position) / speed if speed else 1)
        self._now = StageStatus(target)

    async def _go_home(self) -> None:
        await self._go(0.0)

    async def _brake(self) -> None:
        pass


class TwinCamera(Twin, Camera):
    """It makes no frames, but knows how many bytes they would be, and how many a second."""

    def __init__(self, original: Camera, table: Table) -> None:
        Camera.__init__(self)
        self.slots = cast(Slots, self)
        self.pixel_size, self.triggered_by = original.pixel_size, original.triggered_by
        narrow = str(table.get("pixel_format")).endswith("8")
        self.dtype = getattr(original, "dtype", np.dtype(np.uint8 if narrow else np.uint16))
        region = table.get("region")
        shape = getattr(original, "shape", None) or (region and (region[3], region[2]))
        self.shape, self._sized = shape or (1024, 1024), bool(shape)
        self._triggers = 0
        if not hasattr(original, "frame_rate"):  # A real one learns of its settings on connecting.
            for name, unit in {"exposure": "ms", "frame_rate": "Hz"}.items():
                value = magnitude(table[name], unit) if name in table else None
                setattr(self, name, Setting(unit=unit, value=value, limits=(0, math.inf)))
            self.gain = OpenSetting()

    @property
    def period(self) -> float:
        """Seconds a frame."""
        rate, exposure = (
            magnitude(Quantity(setting.value or 0, setting.unit or ""), unit) if setting else 0
            for setting, unit in ((self.frame_rate, "Hz"), (vars(self).get("exposure"), "s"))
        )
        if not rate:
            self.guess("takes 100 frames a second (give its frame_rate)")
        if self.triggered_by:
            self.guess("is triggered at its frame rate")
        if not self._sized:
            self.guess("has 1024×1024 pixels (give its region)")
        return max(1 / (rate or 100), exposure)

    async def run(self) -> None:
        pass

    async def _trigger(self) -> int:
        await trio.sleep(self.period)
        self._triggers += 1
        return self._triggers - 1

    def _acquire(self, slots: Slots, stop: threading.Event) -> None:
        pass


class TwinFrames(Device):
    """`rig.frames`, with black ones."""

    family = "frames"

    def __init__(self, cameras: Mapping[str, Camera]) -> None:
        super().__init__()
        self._cameras = cameras

    @command(passive=True, quiet=True)
    async def latest(self, camera: str | None = None) -> Any:
        """A frame of the camera's shape."""
        device = self._cameras[camera or next(iter(self._cameras))]
        return np.zeros(device.shape, device.dtype)

    @stream(passive=True, quiet=True)
    @asynccontextmanager
    async def follow(
        self,
        camera: Any = None,
        latest: bool = False,
        region: Any = None,
        binning: int = 1,
        compress: bool = False,
        shared: bool = True,
    ) -> AsyncGenerator[Any]:
        """Frames at the camera's rate."""
        device = self._cameras[getattr(camera, "name", camera) or next(iter(self._cameras))]
        shape = shrunk_shape(device.shape, region, binning)
        yield _BlackFrames(cast(TwinCamera, device), shape)


class _BlackFrames(FrameStream):
    def __init__(self, camera: TwinCamera, shape: tuple[int, int]) -> None:
        super().__init__(shape, camera.dtype.str)
        self._camera, self._black = camera, np.zeros(shape, camera.dtype)

    async def _await_more(self) -> None:
        await trio.sleep(self._camera.period)
        self._ready.append((self._black, FrameInfo(self.delivered, self._camera.events.now())))


class OpenSetting(Setting):
    """One whose unit or choices only the instrument knows. It takes those of its first use."""

    def __init__(self) -> None:
        super().__init__(unit="", value=0.0)
        self._choices: list[Any] = []

    def narrow(self, low: Any, high: Any) -> None:
        self._learn(low)
        super().narrow(low, high)

    def check(self, amount: Any) -> float:
        if type(amount) is bool or (type(amount) is str and not amount.lstrip("+-.")[:1].isdigit()):
            self._choices += [amount] * (amount not in self._choices)
            return self._choices.index(amount)
        self._learn(amount)
        return super().check(amount)

    def update(self, value: Any) -> None:
        self.unit = None if self._choices else self.unit
        super().update(self._choices[int(value)] if self._choices else value)

    def _learn(self, amount: Any) -> None:
        self.unit = self._unit = self._unit or quantity(amount).unit


FAMILIES: dict[type[Device], type[Twin]] = {
    Laser: TwinLaser,
    Shutter: TwinShutter,
    Pump: TwinPump,
    TemperatureController: TwinBath,
    Valve: TwinValve,
    Stage: TwinStage,
    Camera: TwinCamera,
    Device: Twin,
}
