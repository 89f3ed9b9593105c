"""`rig.protocol`: what a protocol needs of the rig's process, where its code cannot block it."""

import math
from collections.abc import AsyncGenerator, AsyncIterable, Generator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, NoReturn

import msgspec
import trio

from ...devices import (
    Amount,
    Device,
    Event,
    LimitError,
    Pump,
    Quantity,
    Rack,
    Reading,
    Setting,
    StateError,
    StrettoError,
    caller,
    command,
    magnitude,
    plain,
    stream,
)
from ..conditions import Condition, as_text, needs_light
from ..streams import nothing
from .aftermath import Rinse
from .checkpoint import Order, Usage, overdue
from .ending import Ending
from .job import Job, ended
from .pause import BY_HAND, Pause, Reason
from .ramping import lead
from .timetable import Entry, Loop, Progress, Timetable
from .watching import Watch, watching

_EVERY = 0.25
"""Seconds between two readings of an instrument that a condition is about."""
_WINDING_UP = 1.0
"""Seconds for a protocol that has failed to say so, before its paused outputs would restart."""


class DeadlineError(StrettoError):
    """A condition did not come about in time, or a block did not end in time."""


class Conductor(Device):
    """Pauses and continues the protocol, and tells how far it has got."""

    family = "protocol"
    states = ("ready", "paused")

    def __init__(self, rack: Rack, root: Job) -> None:
        super().__init__()
        self.progress = Reading[Progress](self._read_progress)
        self.rehearsing = False
        """In a dry run, where nobody answers and a twin may never meet a condition."""
        self.accounted: set[str] = set()
        """The pumps whose budgets hold already what they have delivered in the present run."""
        self._rack, self._root, self._stopwatch = rack, root, rack.gate.stopwatch
        self._pause, self._usage = Pause(rack, self, root), Usage(rack)
        self._timetable = Timetable()
        self._deadlines: dict[trio.CancelScope, tuple[Amount, float]] = {}  # and when each began
        self._rinse: Rinse | None = None
        self._emergency = False
        self._to_drop, self._dropped = trio.open_memory_channel[object](math.inf)

    def report(self) -> Progress:
        """Asks no instrument and adds nothing to the journal."""
        pumps = (device for device in self._rack.devices.values() if isinstance(device, Pump))
        doses = [left for pump in pumps if (left := pump.time_left) is not None]
        return self._timetable.report(self._stopwatch.now(), doses, str(self._pause))

    def open_blocks(self) -> list[tuple[str, dict[str, Any]]]:
        """For a resume, which opens them again."""
        return [
            ("deadline", {"duration": duration, "spent": self._stopwatch.now() - began})
            for duration, began in self._deadlines.values()
        ]

    def toggle(self) -> None:
        """For Ctrl-Z: pauses by hand, or ends such a pause."""
        if BY_HAND in self._pause.reasons:
            self._pause.drop(BY_HAND)
        else:
            self._pause.add(BY_HAND, Reason("by Ctrl-Z"))

    @command(stops=True, timeout=math.inf)
    async def pause(self, reason: str = BY_HAND) -> None:
        """Stops the pumps, puts out the light, and holds the protocol's calls and deadlines."""
        self._pause.add(BY_HAND, Reason(str(reason), by=caller.get()))
        await self._pause.settled()

    @command(passive=True, timeout=math.inf)
    async def resume(self) -> None:
        """Ends a pause. Light and flow come back, and a dose goes on from the volume delivered."""
        self._pause.drop(BY_HAND)
        await self._pause.settled()
        if self._pause.reasons:
            raise StateError(f"it stays paused: {self._pause}")

    @command(passive=True, timeout=math.inf)
    async def wait(self, duration: Amount) -> None:
        """Waits for a time such as "5 min", not counting pauses."""
        with self._taking(seconds := _seconds(duration)):
            await self._stopwatch.sleep(seconds)

    @command(passive=True, quiet=True, timeout=math.inf)
    async def sleep(self, seconds: float) -> None:
        """For `trio.sleep`. Whoever has paused the rig can still time that pause."""
        seconds, reason = _seconds(Quantity(seconds, "s")), self._pause.reasons.get(BY_HAND)
        if reason and reason.by and caller.get().within(reason.by):
            await trio.sleep(seconds)
        else:
            await self._stopwatch.sleep(seconds)

    @command(passive=True, timeout=math.inf)
    async def wait_until(self, condition: Any, hold: Amount, within: Amount) -> Any:
        """For `wait_until`."""
        condition, seconds = msgspec.convert(condition, Condition), _seconds(within)
        async with watching(self._rack, condition, _EVERY) as (watch, _):
            with self._stopwatch.move_on_after(seconds):
                await watch.lasting(True, _seconds(hold), self._stopwatch.move_on_after)
                return watch.value
        problem = f"waited {within} in vain until {condition}; it reads {watch.value}"
        if not self.rehearsing:
            raise DeadlineError(problem)
        self.warn(problem)
        return watch.value

    @command(timeout=math.inf)
    async def ramp(
        self, setting: str, to: Amount, rate: Amount | None, over: Amount | None
    ) -> None:
        """For `ramp`."""
        if not isinstance(found := self._rack.parameter(setting), Setting):
            raise StrettoError(f"{setting} can only be read")
        await lead(found, to, rate, over, self._taking)

    @stream(passive=True)
    @asynccontextmanager
    async def deadline(
        self, duration: Amount, spent: float = 0
    ) -> AsyncGenerator[AsyncIterable[NoReturn]]:
        """Ends its block with DeadlineError after a time, not counting pauses.

        A resume gives it the seconds that it had `spent`.
        """
        with self._stopwatch.move_on_after(_seconds(duration) - spent) as scope:
            self._deadlines[scope] = as_text(duration), self._stopwatch.now() - spent
            try:
                yield nothing()
            finally:
                del self._deadlines[scope]
        if scope.cancelled_caught:
            raise DeadlineError(overdue(duration))

    @stream(passive=True)
    @asynccontextmanager
    async def pause_when(
        self, condition: Any, hold: Amount, settle: Amount, give_up: Amount, light: bool | None
    ) -> AsyncGenerator[AsyncIterable[NoReturn]]:
        """For `pause_when`."""
        condition = msgspec.convert(condition, Condition)
        times = _seconds(hold), _seconds(settle), _seconds(give_up)
        seeing = needs_light(self._rack.parameter(condition.reading))
        reason, key = Reason(str(condition), seeing if light is None else light), object()

        async def guard(watch: Watch) -> None:
            while True:
                if key not in self._pause.reasons:
                    await watch.lasting(True, times[0])
                    self._pause.add(key, reason)
                with trio.move_on_after(times[2]):
                    await watch.lasting(False, times[1])
                    self._pause.drop(key)
                    continue
                raise DeadlineError(f"{condition} after a pause of {give_up}: {watch.value}")

        async def foresee(watch: Watch) -> None:
            await watch.lasting(True, times[0])
            self.warn(f"it would pause, as {condition}; the dry run plays on")

        self._pause.enrol(caller.get())
        try:
            async with watching(self._rack, condition, _EVERY) as (watch, nursery):
                if watch.holds and not self.rehearsing:  # so that nothing starts
                    self._pause.add(key, reason)
                nursery.start_soon(foresee if self.rehearsing else guard, watch)
                yield nothing()
        finally:
            self._to_drop.send_nowait(key)

    @command(passive=True)
    async def rinse_after_fault(self, **rinse: Any) -> None:
        """For `rinse_after_fault`."""
        declared = msgspec.convert({key: as_text(value) for key, value in rinse.items()}, Rinse)
        declared.check(self._rack)
        self._rinse = declared

    @command(passive=True, quiet=True, needs="watch")
    async def is_rehearsal(self) -> bool:
        """Whether this is a dry run."""
        return self.rehearsing

    @stream(passive=True, quiet=True)
    @asynccontextmanager
    async def step(
        self, title: str, function: str, takes: Amount | None, loop: Loop | None
    ) -> AsyncGenerator[AsyncIterable[NoReturn]]:
        """For `step`: shows one while the block lasts. None begins in a pause."""
        if self._pause.holds(caller.get()):
            await self._stopwatch.running()
        seconds = None if takes is None else _seconds(takes)
        self._timetable.begin(entry := Entry(title, function, self._stopwatch.now(), seconds, loop))
        self.events.emit("step", self.name, title=title)
        try:
            yield nothing()
        finally:
            self._timetable.end(entry, self._stopwatch.now())

    @command(passive=True, quiet=True, timeout=math.inf)
    async def finish_step(self, record: dict[str, Any]) -> None:
        """For `step`: returns once its result, and the state of the rig, are on the disk."""
        if ended(caller.get()):  # the rig is not as the step has left it any more
            raise StateError("the step does not count as finished, because its job has ended")
        checkpoint = self._usage.checkpoint(self._pause.darkened)
        if self._rinse:
            checkpoint.restore.append(
                Order(self.name, "rinse_after_fault", "command", plain(self._rinse))
            )
        self._timetable.done += 1
        self.events.emit("step end", self.name, **record, rig=plain(checkpoint))
        await self.gate.sync()

    @command(passive=True)
    async def carry_over(self, pump: str, volume: Amount) -> None:
        """For a resume: charges a pump's budget with what had gone out before."""
        if pump not in self.accounted and isinstance(found := self._rack.devices.get(pump), Pump):
            found.carry_over(magnitude(volume, "uL"))

    @command(passive=True, quiet=True)
    async def count_steps_from(self, done: int) -> None:
        """For a resume: so many had finished before."""
        self._timetable.done = int(done)

    async def connect(self) -> None:
        self.gate.preparations.insert(0, self._pause.prepare)
        self.gate.guards.append(self._usage.see)
        self._root.aftermath += [self._after, self._start_afresh]

    async def run(self) -> None:
        with self.events.listening(self._hear, "command", "trip", "pause"):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._pause.enforce)
                async for key in self._dropped:
                    if key in self._pause.reasons:
                        await trio.sleep(_WINDING_UP)
                        self._pause.drop(key)

    def _hear(self, event: Event) -> None:
        if event.kind == "command":
            self._usage.hear(event)
        elif event.kind == "trip" and event.data["name"] == "emergency stop":
            self._emergency = True
        elif event.kind == "pause" and (names := self._usage.of_no_family()):
            self.warn(f"a pause does not stop {', '.join(names)}, as it may not be safe to restart")

    async def _after(self, ending: Ending) -> None:
        if self._rinse and ending.outcome == "failed" and not self._emergency:
            self._pause.abandon()
            how = "Ctrl-C" if self._root.ending else "Ctrl-C at its client, or an emergency stop,"
            self.warn(f"rinsing with {self._rinse.volume} after the fault; {how} stops that")
            self.warn(await self._rinse.run(self._rack))

    async def _start_afresh(self, _: Ending) -> None:
        """On a shared rig, whoever has control next inherits nothing."""
        if not self._root.ending:
            self._pause.abandon()
            self._usage.forget()
            self._rinse, self._emergency, self._timetable = None, False, Timetable()

    async def _read_progress(self) -> Progress:
        return self.report()

    @contextmanager
    def _taking(self, seconds: float) -> Generator[None]:
        self._timetable.ends.append(end := self._stopwatch.now() + seconds)
        try:
            yield
        finally:
            self._timetable.ends.remove(end)


def _seconds(duration: Amount) -> float:
    if (seconds := magnitude(duration, "s")) < 0:
        raise LimitError(f"{duration} is a negative time")
    return seconds
