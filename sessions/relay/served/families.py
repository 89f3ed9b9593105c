"""A stand-in for each family of instruments but cameras."""

import math
from pathlib import Path
from typing import Any

import trio

from ....devices import (
    Amount,
    DeviceError,
    Laser,
    Member,
    Pump,
    Quantity,
    Reading,
    Setting,
    Shutter,
    Stage,
    StageStatus,
    StrettoError,
    TemperatureController,
    Valve,
    command,
    magnitude,
)
from ....devices.families.pump import Dose
from .device import Served


class ServedDevice(Served):
    """A device of no family, on another computer."""

    def __init__(self, server: str, device: str | None = None, keys: Path | None = None) -> None:
        super().__init__()
        self._serve_from(server, device, keys)

    async def make_safe(self) -> None:
        await self._rest()

    def _at_work(self) -> bool:
        return super()._at_work() or (self._engaged and self._facts["safe"])


class _Switched(Served):
    _start_command = ""

    async def _switch(self, on: bool) -> None:
        await (self.act(getattr(self._far, self._start_command)) if on else self._rest())

    def _adopt(self, state: str) -> None:
        if self._engaged and self._at_work() and state in self.resting:
            raise DeviceError(f"it was stopped on {self._address.place}; see the journal there")
        self.enter(state)


class ServedLaser(_Switched, Laser):
    """A laser on another computer."""

    _start_command, _stop_command = "on", "off"

    def __init__(self, server: str, device: str | None = None, keys: Path | None = None) -> None:
        super().__init__()
        self._serve_from(server, device, keys)
        self.power = Setting(unit="mW")

    @command(undo="off", timeout=math.inf)
    async def on(self) -> None:
        """Returns once there is light. Refused if the laser's power is past its limits."""
        await self._light(self.power)


class ServedShutter(_Switched, Shutter):
    """A shutter on another computer."""

    _start_command, _stop_command = "open", "shut"

    def __init__(self, server: str, device: str | None = None, keys: Path | None = None) -> None:
        super().__init__()
        self._serve_from(server, device, keys)


class ServedPump(_Switched, Pump):
    """A pump on another computer. That measures out each dose, so the link cannot lengthen one."""

    _start_command, _stop_command = "start", "stop"

    def __init__(
        self,
        server: str,
        device: str | None = None,
        keys: Path | None = None,
        budget: Amount = "1e6 L",
    ) -> None:
        Pump.__init__(self, budget)
        self._serve_from(server, device, keys)
        self.rate = Setting(unit="uL/min")
        self.remaining = Reading(self._least_left, unit="uL")

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(Pump.run, self)
            await super().run()

    async def _switch(self, on: bool) -> None:
        if not (on and self._dose):
            await super()._switch(on)

    async def _see_through(self, dose: Dose) -> None:
        if self._dose is dose:
            given = await self.act(self._far.dispense, Quantity(dose.volume, "uL"))
            if self._dose in (dose, None):
                self._move(False)
                self._volume = dose.before + magnitude(given, "uL")
                self._move(False)  # tells the journal of the server's figure

    def _lose(self, error: StrettoError) -> None:
        self._move(False)  # or the whole outage would count as flow
        super()._lose(error)

    def _allowance(self) -> float:
        return math.inf if self._dose else self._budget

    async def _least_left(self) -> float:
        """Not for the check before a start, where a stop could pass by while the server answers."""
        return min(await self._read_remaining(), (await self.sample("remaining"))[0])

    def _derived(self) -> tuple[str, ...]:
        return "state", "delivered", "remaining"

    def _adopt(self, state: str) -> None:
        moving = state not in self.resting
        if moving != self._moving and not (self._starting or self._dose):
            super()._adopt("running" if moving else "stopped")
            self._move(moving)


class ServedBath(Served, TemperatureController):
    """A temperature controller on another computer."""

    def __init__(self, server: str, device: str | None = None, keys: Path | None = None) -> None:
        super().__init__()
        self._serve_from(server, device, keys)
        self.setpoint, self.temperature = Setting(unit="degC"), Reading(unit="degC")

    async def act(self, call: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = await super().act(call, *args, **kwargs)
        await self._review()  # a setpoint ends a standby
        return result

    def _at_work(self) -> bool:
        return False  # it regulates without us


class ServedValve(Served, Valve):
    """A valve on another computer. `ports` lists those of its ports that this rig may select."""

    def __init__(
        self, server: str, ports: list[str], device: str | None = None, keys: Path | None = None
    ) -> None:
        Valve.__init__(self, {name: position for position, name in enumerate(ports, 1)})
        self._serve_from(server, device, keys)

    async def connect(self) -> None:
        await super().connect()
        if unknown := self.ports.keys() - (known := self._facts["ports"]).keys():
            raise DeviceError(f"it has no port {min(unknown)!r}, only {', '.join(known)}")

    async def _turn(self, position: int) -> None:
        await self.act(self._far.select, self._name(position))

    async def _position(self) -> int:
        return self.ports.get(await self._read_port(), 0)

    async def _read_port(self) -> str:
        return (await self.sample("port"))[0]


class ServedStage(Served, Stage):
    """A stage on another computer. `unit` is only for dry runs, which cannot ask the server."""

    _stop_command = "stop"

    def __init__(
        self, server: str, device: str | None = None, keys: Path | None = None, unit: str = "mm"
    ) -> None:
        Stage.__init__(self, unit)
        self._serve_from(server, device, keys)

    def _parameter(self, name: str, member: Member, value: Any) -> Reading[Any]:
        if name != "position":
            return super()._parameter(name, member, value)
        self._unit, self._step = member.unit or "", self._facts["step"]
        self._tolerance = self._facts["tolerance"]
        position: Any = type(self.position)
        (setting := position(self, self._unit)).limits, setting.value = member.limits, value
        setting.step = member.step
        return setting

    def _adopt(self, state: str) -> None:
        if not self._trip:
            self.enter(state)

    async def _status(self) -> StageStatus:
        state = (await self.sample("state"))[0]
        if not (self._trip or state == "moving") and self.state.value == "moving":
            self.enter(state)
        position = (await self.sample("position"))[0]
        return StageStatus(position, state == "moving", state != "unhomed")

    async def _go(self, target: float) -> None:
        await self.act(self._far.position.set, Quantity(target, self._unit))

    async def _go_home(self) -> None:
        await self.act(self._far.home)

    async def _brake(self) -> StageStatus | None:
        busy = self._at_work()
        await self._rest()
        return (
            None if busy else StageStatus(self.position.value, False, self.state.value == "ready")
        )
