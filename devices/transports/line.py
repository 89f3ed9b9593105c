"""What a driver says on its line: queries, commands, and numbers that are read back."""

import math
import string
from collections.abc import Collection
from contextlib import suppress
from functools import partial

from ..core.parameters import Reading, Setting
from .conversation import Conversation
from .numbers import NUMBER, confirm, resolution, written
from .port import NoReply, Refused


class SerialLine(Conversation):
    """A line to an instrument. `Conversation` explains its arguments."""

    async def query(self, request: str, expect: str = ".*") -> str:
        """The reply to a request that is safe to repeat. One unlike `expect` counts as garbled."""
        return await self._request(request, expect, repeat=True, acts=False)

    async def optional(self, request: str, expect: str = ".+") -> str:
        """Like `query`, for one that some models lack. From those it returns "".

        One that meets it with silence or nonsense is not asked again. One that has answered must.
        """
        with suppress(Refused):
            if self.probe and request not in self._offered:
                async with self.together():
                    return await self._try_out(request, expect, self.probe[0])
            if self._offered.get(request, True):
                return await self.query(request, expect)
        return ""

    async def number(self, request: str, scale: float = 1.0) -> float:
        """The number that a query draws. `scale` is what one of our units is on the wire."""
        value = float(await self.query(request, NUMBER))
        return value if scale == 1 else float(f"{value / scale:.12g}")

    async def flag(self, request: str) -> bool:
        """The answer to a query that draws 0 or 1."""
        return await self.query(request, "[01]") == "1"

    async def command(self, request: str, *, repeat: bool = False, expect: str = "") -> str:
        """Sends a request that changes something, and returns its reply: `expect`, or else `ack`.

        It is sent once at most, and not at all if a stop overtakes it. `repeat` lifts both rules,
        for what can start nothing: settings and stops.
        """
        return await self._request(request, expect or self.ack, repeat=repeat, acts=True)

    async def send(self, request: str, *, repeat: bool = False) -> None:
        """Like `command`, for a request that draws no reply."""
        await self._request(request, None, repeat=repeat, acts=True)

    def reading(self, query: str, *, unit: str, scale: float = 1.0) -> Reading:
        """A number that `query` reads."""
        return Reading(partial(self.number, query, scale), unit=unit)

    def setting(
        self,
        query: str,
        write: str,
        *,
        unit: str,
        scale: float = 1.0,
        limits: tuple[float, float] = (-math.inf, math.inf),
        states: Collection[str] | None = None,
        tolerance: float = 0.0,
    ) -> Setting:
        """A number that `number` reads and `put` sets."""
        read = partial(self.number, query, scale)
        put = partial(self.put, query, write, unit=unit, scale=scale, tolerance=tolerance)
        setting = Setting(read, put, unit=unit, limits=limits, states=states)
        setting.step = resolution(_spec(write), scale)
        return setting

    async def put(
        self,
        query: str,
        write: str,
        value: float,
        *,
        unit: str,
        scale: float = 1.0,
        tolerance: float = 0.0,
    ) -> None:
        """Sets a number by a format such as "p {:.4f}", and reads it back by `query`.

        `tolerance`, in `unit`, is for an instrument that rounds more than the format does.
        """
        sent = float(written(value, _spec(write), unit, tolerance, scale))
        async with self.together():
            await self.command(write.format(sent), repeat=True)
            confirm(sent / scale, await self.number(query, scale), unit, tolerance)

    async def _try_out(self, request: str, expect: str, probe: str) -> str:
        """Waits briefly, twice. If the probe then shows that a reply was late, it waits longer."""
        reply, dropped = "", self._dropped
        for _ in range(2):
            if self._dropped == dropped:
                self._on_trial.add(request)
            try:
                reply = await self.query(request, expect)
                break
            except NoReply:
                await self.query(probe)  # or it is the whole instrument that is silent
            finally:
                self._on_trial.discard(request)
        self._offered[request] = bool(reply)
        return reply


def _spec(write: str) -> str:
    return next(iter(string.Formatter().parse(write)))[2] or ""
