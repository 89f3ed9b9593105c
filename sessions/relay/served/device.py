"""What all stand-ins for served devices share: parameters, calls, state and the safe state.

A stand-in is of the served device's family, so that this rig's limits, interlocks, pauses and
guardian treat it as any other. The server enforces its own limits and interlocks as well.
"""

import math
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import trio

from ....devices import (
    AccessError,
    Device,
    DeviceError,
    LinkError,
    Member,
    Quantity,
    Reading,
    Receipt,
    Setting,
    StrettoError,
    command,
    stream,
)
from ....devices.core.gate import Rules
from ...remote import Address
from ...spelling import suggest
from .connection import Connection

_WATCH = 1.0
_HANDOVER = 1.0
"""Seconds for the server to take the lease from a rig that has died, before its guardian can."""


class _Reading(Reading[Any]):
    def __init__(self, owner: "Served", name: str, member: Member, value: Any) -> None:
        async def read() -> Any:
            value, self._age = await owner.sample(name)
            return value

        super().__init__(read, unit=member.unit, value=value)
        self._age = 0.0

    @property
    def age(self) -> float:
        """The server's, or an interlock would take a sensor that has fallen silent for fresh."""
        return self._age


class _Choice(Setting):
    """A setting with no unit, such as a mode. Only the server knows what it takes."""

    def check(self, amount: Any) -> Any:
        return amount

    async def set(self, amount: Any) -> Receipt:
        gate, data = self.device.gate, {"value": amount, "unit": None}
        call = await gate.admit("set", self.device, self.name, self.rules, data)
        assert self._write
        receipt: Any = await gate.drive(call, self._write, amount)
        self.update(amount)
        return Receipt(receipt.value, gate.events.now())


class Served(Device):
    """Comes before the family among a stand-in's bases."""

    _stop_command = ""
    """The served device's command for its safe state, if its family has one."""

    def _serve_from(self, server: str, device: str | None, keys: Path | None) -> None:
        self._address, self._keys, self._there = Address.parse(server), keys, device
        self._connection: Connection | None = None
        self._calls = self._pending = 0
        self._engaged = False
        """It may have been started from here, and has not been seen to be safe since."""
        self._cut_off = False
        """It is at fault for a lost link, and only until that is back."""

    async def connect(self) -> None:
        self._there = name = self._there or self.name
        self._connection = self._connection or Connection.join(self._address, self._keys)
        await self._connection.ready()
        self._rig = rig = self._connection.rig
        names = [device.name for device in rig if not device.description.built_in]
        if name not in names:
            hint = suggest(name, names)
            raise DeviceError(f'{self._address.place} has no {name!r}; give device = "...". {hint}')
        self._far, about = rig[name], rig[name].description
        if self.family != about.family and (self.family != "device" or about.family in DRIVERS):
            raise DeviceError(
                f"{name!r} at {self._address.place} is a {about.family}, "
                f'so it needs driver = "{DRIVERS.get(about.family, "remote")}"'
            )
        self._facts = facts = await rig.partner.facts(name)
        if facts["fault"]:
            raise DeviceError(f"it is at fault on {self._address.place}: {facts['fault']}")
        self.identity = f"{facts['identity'] or about.family} at {self._address.place}"
        own: dict[str, Any] = {"__doc__": type(self).__doc__, "__module__": type(self).__module__}
        for key, member in about.members.items():
            if member.kind in ("reading", "setting"):
                if key not in self._derived():
                    setattr(self, key, self._parameter(key, member, facts["values"][key]))
            elif not hasattr(self, key):
                own[key] = _forwarded(key, member, facts["rules"][key])
        if self.family == "device" and not facts["safe"]:
            own["make_safe"] = Device.make_safe
        kind: Any = type(type(self).__name__, (type(self),), own)  # commands belong to a class
        self.__class__ = kind
        self._adopt(facts["values"]["state"])

    async def run(self) -> None:
        """Follows the served device. A lost link is a fault only for one that was at work."""
        while True:
            try:
                await self._mirror()
            except (LinkError, AccessError) as error:  # a revoked key may be allowed again
                if self._engaged and self._at_work():
                    self._lose(error)
                await trio.sleep(_WATCH)

    async def close(self) -> None:
        if connection := self._connection:
            self._connection = None
            await connection.leave()

    async def sample(self, name: str) -> tuple[Any, float]:
        return await self._rig.partner.sample(f"{self._there}.{name}")

    async def act(self, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Makes a call that needs control of the server."""
        self._calls, self._pending, self._engaged = self._calls + 1, self._pending + 1, True
        try:
            stops = self.stops
            try:
                return await call(*args, **kwargs)
            except AccessError:
                # After an outage the lease must be asked for. What was running then is at fault.
                if await self._rig.access.holder.get() or self.stops != stops:
                    raise
            await self._rig.access.take()
            return await call(*args, **kwargs)
        finally:
            self._pending -= 1

    async def _rest(self) -> None:
        """The safe state. What rests already is safe, whoever has control and whatever the link."""
        if not hasattr(self, "_far"):
            raise LinkError(f"{self._address.place} was not reached")
        engaged, deadline = self._engaged, trio.current_time() + _HANDOVER
        while True:
            try:
                if self._stop_command:
                    await self.act(getattr(self._far, self._stop_command))
                else:
                    await self.act(self._rig.partner.secure, self._there)
                break
            except LinkError as error:
                if engaged or self._at_work():
                    raise LinkError(f"{error}; the server undoes what was started here") from None
                break
            except AccessError:
                if (await self.sample("state"))[0] in self.resting:
                    break
                if trio.current_time() > deadline:
                    raise
                await trio.sleep(0.05)
        self._engaged = False

    def _lose(self, error: StrettoError) -> None:
        """Whoever counts on it to be running must hear that it is not."""
        self._cut_off = True
        self.fail(f"{error}; the server makes it safe by itself")

    async def _recover(self) -> None:
        """Ends that fault in the safe state. While another has it running, the fault stays."""
        with suppress(AccessError):
            await self.make_safe()
            state = await self._state_when_safe()
            self._cut_off, self.fault = False, ""
            self.state.update(state)
            self.warn(f"{self.name} can be used again. What it was doing has not been restarted")

    async def _state_when_safe(self) -> str:
        return (await self.sample("state"))[0]

    def _derived(self) -> tuple[str, ...]:
        """The parameters that the family works out here."""
        return ("state",)

    def _at_work(self) -> bool:
        return self.state.value not in self.resting

    def _adopt(self, state: str) -> None:
        """Takes the state that the served device has when no call from here is under way."""
        self.enter(state)

    def _parameter(self, name: str, member: Member, value: Any) -> Reading[Any]:
        if member.kind == "reading":
            return _Reading(self, name, member, value)
        unit, far = member.unit, getattr(self._far, name)

        async def read() -> Any:
            return (await self.sample(name))[0]

        async def write(value: Any) -> Any:
            receipt = await self.act(far.set, value if unit is None else Quantity(value, unit))
            return receipt if unit is None else receipt.revision

        setting = (_Choice if unit is None else Setting)(read, write, unit=unit or "", value=value)
        setting.unit, setting.limits = unit, member.limits or setting.limits
        setting.at_rest, setting.rules = self._facts["at_rest"][name], Rules(timeout=math.inf)
        setting.step = member.step
        return setting

    async def _mirror(self) -> None:
        kinds, parameters = ["change", "warning"], self.parameters()
        async with self._rig.journal.follow(kinds, self._there) as events:
            news = aiter(events)
            while True:
                await self._review()
                with trio.move_on_after(_WATCH):
                    async for event in news:
                        name = event.source.rpartition(".")[2]
                        if event.kind == "warning":
                            self.warn(event.data["message"])
                        elif event.kind == "missed" or name == "state":
                            break
                        elif name not in self._derived() and not self._pending:
                            parameters[name].update(event.data["value"])

    async def _review(self) -> None:
        calls, quiet = self._calls, not self._pending
        state = (await self.sample("state"))[0]
        if state == "fault":
            fault = (await self._rig.partner.facts(self._there))["fault"]
            raise DeviceError(f"on {self._address.place}: {fault}")
        if self._cut_off:
            await self._recover()
        elif quiet and calls == self._calls:
            self._adopt(state)
            self._engaged &= self._at_work()


DRIVERS = {
    **{name: f"remote-{name}" for name in ("camera", "laser", "pump", "shutter", "stage", "valve")},
    "temperature controller": "remote-bath",
}


def _forwarded(name: str, member: Member, rules: dict[str, Any]) -> Any:
    """A command or stream that the family lacks."""

    async def call(self: Served, *args: Any, **kwargs: Any) -> Any:
        result = await self.act(getattr(self._far, name), *args, **kwargs)  # pyright: ignore[reportPrivateUsage]
        with suppress(StrettoError):
            await self._review()  # pyright: ignore[reportPrivateUsage]
        return result

    async def items(self: Served, *args: Any, **kwargs: Any) -> AsyncGenerator[Any]:
        async with getattr(self._far, name)(*args, **kwargs) as opened:  # pyright: ignore[reportPrivateUsage]
            yield opened

    for body in (call, items):
        body.__name__, body.__doc__ = name, member.help
    if member.kind == "stream":
        return stream(passive=rules["passive"], needs=member.needs)(asynccontextmanager(items))
    return command(**rules, stops=member.stops, timeout=math.inf, needs=member.needs)(call)
