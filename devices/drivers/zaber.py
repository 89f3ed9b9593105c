"""Zaber stages and controllers, over the ASCII protocol."""

import math
import re
from contextlib import suppress
from functools import partial
from typing import Annotated

import msgspec

from ..core.errors import LimitError
from ..families.stage import Stage, StageStatus, measure
from ..transports import NUMBER, Refused, SerialLine

_REPLY = re.compile(r"@(\d\d) (\d+) (?:(\d\d?) )?(OK|RJ) (IDLE|BUSY) ([A-Z-]{2}) (.*)")
_OF_DEVICE = ("get device", "get system")  # these are refused when they name an axis
_POSITION = "get pos"
_SPEED = 1.6384  # what `maxspeed` is for one microstep a second
_DRIVER_OFF = "its motor driver is off; check the supply, and enable it with Zaber Launcher"
_UNHOMED = "it is not homed; call home()"
_FLAGS = {
    "FS": "it stalled; clear its way, or lower its speed or load",
    "FE": "it met a limit sensor at the wrong place; clear its way, and home it",
    "FD": _DRIVER_OFF,
    "FO": _DRIVER_OFF,
    "FH": "its emergency stop is pressed; release that",
    "FQ": "its encoder failed; check the cable, and switch it off and on",
    "WL": "it met a limit sensor unexpectedly; home it",
    "WR": _UNHOMED,
    "WH": _UNHOMED,
    "WM": "it was pushed while at rest; check its load, and home it",
    "WT": "it is hot; let it cool",
    "WV": "its supply voltage is out of range; check the power supply",
}
_REFUSALS = {
    "BADAXIS": "check `axis` in the rig file",
    "BADDATA": "the value is out of its range",
    "DRIVERDISABLED": _DRIVER_OFF,
    "INACTIVE": "check the cable from the controller to the stage",
    "PARKED": "unpark it with Zaber Launcher",
}


class _Line(SerialLine):
    """Numbers each request, so that a reply to an earlier one is known and dropped."""

    separators = "/:"

    def __init__(self, port: str, baud: int, device: int, axis: int) -> None:
        super().__init__(port, probe=None, baud=baud, send_end="\n", address=(device, axis))
        self._device, self._axis = device, axis
        self._asked = device, axis, -1

    def encode(self, request: str) -> bytes:
        axis = 0 if request.startswith(_OF_DEVICE) else self._axis
        self._asked = self._device, axis, (self._asked[2] + 1) % 100
        return super().encode("/{} {} {:02} {}".format(*self._asked, request))

    def overhear(self, frame: bytes) -> bool:
        return frame.strip()[:1] in (b"", b"!", b"#")

    def decode(self, frame: bytes, request: str) -> str | None:
        text = frame.decode("ascii").strip()
        if not text.startswith("@"):
            return None
        if text[-3:-2] == ":":
            text, checksum = text[:-3], int(text[-2:], 16)
            if (sum(text[1:].encode()) + checksum) % 256:
                raise ValueError
        if not (parts := _REPLY.fullmatch(text)):
            raise ValueError
        *sender, verdict, status, flag, data = parts.groups()
        if None in sender or tuple(map(int, sender)) != self._asked:
            return None
        if verdict == "RJ":
            remedy = _FLAGS.get(flag) if flag[0] == "F" or flag == "WR" else _REFUSALS.get(data)
            raise Refused(f"{request!r} was refused with {data}" + f": {remedy}" * bool(remedy))
        return f"{status} {flag} {data}" if request == _POSITION else data


class Zaber(Stage):
    """One axis. Its positions are in the unit in which `microstep` is given."""

    def __init__(
        self,
        port: str,
        microstep: str,
        device: Annotated[int, msgspec.Meta(ge=1, le=99)] = 1,
        axis: Annotated[int, msgspec.Meta(ge=1, le=9)] = 1,
        backlash: str | None = None,
        baud: int = 115_200,
    ) -> None:
        step, unit = measure(microstep)
        if step <= 0:
            raise LimitError(f"a microstep of {microstep!r} is not above 0")
        super().__init__(unit, backlash, step=step)
        self._line = line = _Line(port, baud, device, axis)
        self._flags: list[str] = []
        self.speed = line.setting(
            "get maxspeed",
            "set maxspeed {:.0f}",
            unit=f"{unit}/s",
            scale=_SPEED / step,
            limits=(step / _SPEED, math.inf),
        )

    async def connect(self) -> None:
        self.identity = await self._line.open(self._identify)
        low, high = [await self._line.number(f"get limit.{end}") for end in ("min", "max")]
        self.position.limits = self._length(low), self._length(high)
        await super().connect()

    async def close(self) -> None:
        await self._line.close()

    async def alarms(self) -> list[str]:
        gravest = (await self._position())[1]
        return [_explain(flag) for flag in await self._warnings(gravest) if flag[0] != "N"]

    async def _identify(self) -> str:
        ask = partial(self._line.optional, expect=r"\d+")
        model = await ask("get device.id") or await ask("get deviceid")  # before firmware 7
        serial = await ask("get system.serial")
        return f"Zaber device {model}".rstrip() + f", serial {serial}" * bool(serial)

    async def _warnings(self, gravest: str) -> list[str]:
        listed = await self._line.optional("warnings", r"(?:\d+|[A-Z-]{2})(?: [A-Z]{2})*")
        return re.findall("[A-Z]{2}", listed or gravest)

    async def _position(self) -> list[str]:
        return (await self._line.query(_POSITION, rf"\w+ .. {NUMBER}")).split()

    async def _status(self) -> StageStatus:
        status, flag, steps = await self._position()
        # A reply shows only the gravest flag, which may hide that the reference is lost.
        flags = [flag] if flag in ("--", "WR") or flag[0] == "N" else await self._warnings(flag)
        self._flags = [flag for flag in flags if flag[0] == "F" or flag == "WL"]
        homed = "WR" not in flags and "WH" not in flags
        trouble = "; ".join(map(_explain, self._flags))
        return StageStatus(self._length(float(steps)), status == "BUSY", homed, trouble)

    async def _go(self, target: float) -> None:
        await self._start(f"move abs {round(target / self._step)}")

    async def _go_home(self) -> None:
        await self._start("home")

    async def _start(self, request: str) -> None:
        async with self._line.together():
            if self._flags:  # they are latched, and would be taken for this move's
                self.warn(f"before this move: {'; '.join(map(_explain, self._flags))}")
                with suppress(Refused):
                    await self._line.command("warnings clear", repeat=True)
            await self._line.command(request)

    async def _brake(self) -> StageStatus:
        async with self._line.stopping():
            with suppress(Refused):  # as when its motor is off; the status has the last word
                await self._line.command("stop", repeat=True)
            return await self._status()

    def _length(self, steps: float) -> float:
        return float(f"{steps * self._step:.12g}")


def _explain(flag: str) -> str:
    return f"{_FLAGS.get(flag, 'it shows a warning; look that up in its manual')} ({flag})"
