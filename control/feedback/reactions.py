"""`rig.reactions`: the device through which reactions and PID loops run in the rig's process."""

import math
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Mapping
from contextlib import asynccontextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import msgspec

from ...devices import (
    Amount,
    Camera,
    Device,
    Rack,
    Reading,
    StateError,
    StrettoError,
    command,
    stream,
    ungrouped,
)
from .backlog import Backlog, Score
from .plans import Loop, Rule
from .regulator import Regulator
from .responder import Responder

if TYPE_CHECKING:
    from ...acquisition.ring import Ring

T = TypeVar("T")


class Reactions(Device):
    """Runs what `on`, `when` and `pid` ask for. Each lasts as long as the stream that began it."""

    family = "reactions"

    def __init__(
        self, rack: Rack, rings: "Mapping[Camera, Ring]", folder: Callable[[], Path | None]
    ) -> None:
        super().__init__()
        self.active = Reading[list[str]](value=[])
        """The reactions and loops that are running."""
        self._rack, self._rings, self._folder = rack, rings, folder
        self._running: dict[int, Responder | Regulator] = {}
        self._numbers = count(1)

    def open_blocks(self) -> list[tuple[str, dict[str, Any]]]:
        """For a resume, which opens them again."""
        return [
            ("regulate", {"name": loop.name, "found": loop.found, "target": loop.target})
            for loop in self._running.values()
            if isinstance(loop, Regulator) and loop.found is not None
        ]

    @stream(passive=True)
    @asynccontextmanager
    async def react(self, name: str, rule: Any) -> AsyncGenerator[AsyncIterable[Any]]:
        """Yields its number, and then each event for a handler, or ends when a one-shot is done."""
        rule = _parse(rule, Rule)
        responder = Responder(name, rule, self, self._rack, self._rings, self._folder())
        async with self._keeping(responder) as number:
            yield _Items(number, responder.backlog, forward=rule.action is None)

    @stream(passive=True)
    @asynccontextmanager
    async def regulate(
        self, name: str, loop: Any, found: float | None = None, target: Amount | None = None
    ) -> AsyncGenerator[AsyncIterable[Any]]:
        """Runs a PID loop, and yields its number. A resume gives it `found` and `target`."""
        regulator = Regulator(name, _parse(loop, Loop), self, self._rack, not self._rings)
        if target is not None:
            regulator.found, regulator.target = found, target
        async with self._keeping(regulator) as number:
            yield _Items(number, Backlog(0, lambda why, events: None), forward=False)

    @command(passive=True)
    async def aim(self, number: int, target: Amount) -> None:
        """Gives a PID loop a new target."""
        if not isinstance(loop := self._running.get(number), Regulator):
            raise StateError("no such PID loop is running")
        loop.aim(target)

    @command(passive=True, quiet=True, timeout=math.inf)
    async def finish(self, number: int) -> Score:
        """Comes before a block's orderly end: lets the events that wait be handled."""
        return await self._running[number].finish() if number in self._running else Score()

    @asynccontextmanager
    async def _keeping(self, work: Responder | Regulator) -> AsyncGenerator[int]:
        self._running[number := next(self._numbers)] = work
        try:
            with ungrouped():
                async with work.running():
                    self._show()
                    yield number
        finally:
            del self._running[number]
            self._show()
            self.events.emit("reaction end", self.name, reaction=work.name)

    def _show(self) -> None:
        self.active.update([work.name for work in self._running.values()])


class _Items:
    def __init__(self, number: int, backlog: Backlog, forward: bool) -> None:
        self._first, self._backlog, self._forward = [number], backlog, forward

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        if self._first:
            return self._first.pop()
        if self._forward:
            return (await anext(self._backlog)).item
        await self._backlog.drained.wait()
        raise StopAsyncIteration


def _parse(data: Any, kind: type[T]) -> T:
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        raise StrettoError(f"this is no valid {kind.__name__.lower()}: {error}") from None
