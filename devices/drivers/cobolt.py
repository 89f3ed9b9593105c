"""Cobolt lasers of the 04, 05, 06 and 08 series, in constant power."""

import re
from typing import NamedTuple

from ..core.device import command
from ..core.errors import StateError
from ..core.parameters import Reading, Setting
from ..core.units import Quantity
from ..families.laser import WatchedLaser
from ..transports import NUMBER, Refused, SerialLine
from ..transports.numbers import resolution

WARM_UP = 300.0
_SERIAL = r"^[A-Za-z-]*\d\w+$"
_FAULTS = {
    "1": "it has a temperature fault: check its heat sink",
    "3": "its interlock has been open: close it",
    "4": "it cannot hold its power: set a lower one",
}


class _Words(NamedTuple):
    setpoint: str
    measured: str
    scale: float
    format: str
    mode: str
    constant: str
    make_constant: str


_CLASSIC = _Words("p", "pa?", 1e-3, ".4f", "gam?", "1", "cp")
_NEWER = _Words(
    "LASer:CP:POWer:SETPoint",
    "LASer:POWer?",
    1.0,
    ".2f",
    "laser:runmode?",
    "ConstantPower",
    "laser:runmode ConstantPower",
)


class _Line(SerialLine):
    def decode(self, frame: bytes, request: str) -> str | None:
        reply = super().decode(frame, request)
        return None if reply == request else reply  # some units echo

    def pause_after(self, request: str) -> float:
        return 0.1 if self._misses else 0.0  # which the maker's library always leaves


class Cobolt(WatchedLaser):
    """Its current is left alone: models differ in its unit by a factor of 1000."""

    def __init__(self, port: str, baud: int = 115_200) -> None:
        super().__init__()
        self._line = _Line(port, baud=baud, probe=("sn?", _SERIAL), ack="OK", refusal="(?i)error")
        self._words, self._most = _CLASSIC, 0.0
        self.power = Setting(self._setpoint, self._set_power, unit="mW", limits=(0, 1e5))
        self.output = Reading(self._measure, unit="mW")

    async def connect(self) -> None:
        self.identity = await self._line.open(self._identify)
        if re.search(r"-06-.*-1\d{3}(-C)?,", self.identity):
            self._words = _NEWER
        self.power.step = resolution(self._words.format, self._words.scale)
        highest = "gmlp?" if self._words is _CLASSIC else f"{_NEWER.setpoint}? max"
        self._most = float(await self._line.optional(highest, NUMBER) or 0)
        if self._most > 0:
            self.power.narrow("0 mW", Quantity(self._most, "mW"))
        await super().connect()

    async def close(self) -> None:
        await self._line.close()

    async def alarms(self) -> list[str]:
        ask = self._line.optional
        alarms = ["its interlock is open: close it"] if await ask("ilk?", "[01]") == "1" else []
        if (code := await ask("f?", r"\d+")) not in ("", "0"):
            fault = _FAULTS.get(code, f"it reports fault {code}: see its manual")
            alarms.append(f"{fault}, then `await rig.{self.name}.clear_fault()`")
        return alarms

    @command(states=["off"], passive=True)
    async def clear_fault(self) -> None:
        """Clears a fault whose cause has been put right. The light stays off."""
        try:
            await self._line.command("cf")
        finally:
            await self.make_safe()  # with autostart, some models take it as leave to start again

    @command(states=["off"], passive=True)
    async def constant_power(self) -> None:
        """Leaves constant current or modulation, in which `power` has no say."""
        await self._line.command(self._words.make_constant, repeat=True)
        await self._level()

    async def _identify(self) -> str:
        serial = await self._line.query("sn?", _SERIAL)
        model = await self._line.optional("glm?", "(?!OK$).+")
        return f"Cobolt {model or 'laser'}, serial {serial}"

    async def _level(self) -> Setting:
        mode = await self._line.optional(self._words.mode, r"\d|\w{3,}")
        if mode not in ("", self._words.constant):
            raise StateError(
                "it is in constant current or modulation, where neither its power nor a limit on "
                f"that has a say; `await rig.{self.name}.constant_power()` first"
            )
        return self.power

    async def _setpoint(self) -> float:
        return await self._line.number(f"{self._words.setpoint}?", self._words.scale)

    async def _set_power(self, power: float) -> None:
        await self._level()
        word, scale = self._words.setpoint, self._words.scale
        write = f"{word} {{:{self._words.format}}}"
        await self._line.put(f"{word}?", write, power, unit="mW", scale=scale)

    async def _measure(self) -> float:
        return await self._line.number(self._words.measured, self._words.scale)

    async def _is_on(self) -> bool:
        return await self._line.flag("l?")

    async def _shines(self) -> bool:
        enough = 0.8 * await self._setpoint() - 0.01 * self._most
        return await self._is_on() and await self._measure() >= enough

    async def _switch(self, on: bool) -> None:
        line, stops = self._line, self.stops
        if not on:
            async with line.stopping():
                await line.command("l0", repeat=True)
                if await self._is_on():
                    raise Refused("it is still on after being told to go off")
            return
        async with line.together():
            autostart = await line.optional("@cobas?", "[01]") == "1"
            if not await self._is_on():  # or `@cob1` would drop the light and begin again
                try:
                    await line.command("@cob1" if autostart else "l1")
                except Refused as error:
                    if autostart or "autostart" not in str(error).lower():
                        raise
                    autostart = True  # though it would not say so when it was asked
                    await line.command("@cob1")
        what = "light: it may be warming up, or want its key turned off and on"
        await self._wait_for(what, self._shines, WARM_UP if autostart else 30, stops)
