"""Live counting of landings, as a device: `rig.counter`."""

import math
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Literal, Self

import trio

from ...acquisition import Findings, Landing, Tally
from ...devices import (
    Amount,
    Camera,
    Device,
    DeviceError,
    Event,
    LimitError,
    Pump,
    Reading,
    StateError,
    StrettoError,
    command,
    magnitude,
    stream,
    ungrouped,
)
from ..feedback import Lighting, frame_timeout
from .analysis import Analysis

if TYPE_CHECKING:
    from ...acquisition.ring import Ring
    from ...acquisition.runs import RunWriter
    from ...processing.landings import DetectorSettings

TICK = 0.05
"""Waits are counted in ticks, so that a stall of this whole process is blamed on no device."""
BUILDING = 300.0
ANSWERING = 20.0
"""Seconds that the detector may take to be built, and then for one batch."""


class Counter(Device):
    """Idle or counting. It runs the detector on every frame, and records them in the run."""

    family = "counter"

    def __init__(
        self,
        polarity: Literal["bright", "dark"] = "bright",
        record: bool = True,
        patience: str = "10 s",
        blind_limit: str = "2 min",
    ) -> None:
        super().__init__("idle")
        self.tally = Reading[Tally](value=Tally())
        """The totals of the present counting, or else of the last one."""
        self.confirmed = Reading[int](value=0)
        self.validity = Reading[str](value="not counting")
        """Either "valid", or why the latest frame does not count."""
        self._polarity: Literal["bright", "dark"] = polarity
        self._record = record
        self._patience, self._blind_limit = _seconds(patience), _seconds(blind_limit)
        self._analysis: Analysis | None = None
        self._halted = False
        self._silence = self._blindness = 0.0

    def attach(self, camera: Camera, ring: "Ring", run: "RunWriter") -> None:
        self._camera, self._ring, self._run = camera, ring, run

    def link(self, devices: Mapping[str, Device]) -> None:
        self._lighting = Lighting(devices.values())
        self._pumps = [device for device in devices.values() if isinstance(device, Pump)]

    @stream(states=["idle"])
    @asynccontextmanager
    async def counting(
        self, duration: Amount | None = None, all_states: bool = False, record: bool | None = None
    ) -> AsyncGenerator[AsyncIterable[Landing]]:
        """Counts while the block lasts, or for `duration`, and yields the confirmed landings.

        With `all_states`, each comes as provisional, and again as confirmed or withdrawn.
        """
        seconds = math.inf if duration is None else _seconds(duration)
        landings = _Landings(all_states, lambda waited: self._give_up(waited, duration is None))

        def report(findings: Findings) -> None:
            if self._analysis is analysis:
                self._show(findings.tally)
                landings.add(findings.landings)

        record = self._record if record is None else record
        camera = self._camera
        analysis = Analysis(self._ring, self._run, camera.name, self._settings, record, report)
        self._analysis, self._halted = analysis, False
        self.enter("counting")
        self._show(Tally(spoiled_by="starting"))
        try:
            with trio.move_on_after(BUILDING):
                await analysis.ready.wait()
            self._check(analysis, analysis.ready)
            if not analysis.stopping:
                await camera.start()
            with ungrouped():
                async with trio.open_nursery() as nursery:
                    await nursery.start(self._supervise, analysis, seconds, landings)
                    yield landings
                    nursery.cancel_scope.cancel()
        finally:
            analysis.stop()
            # One that is still being built has nothing to journal.
            with trio.move_on_after(ANSWERING * analysis.ready.is_set(), shield=True):
                await analysis.ended.wait()
            landings.end()
            self._analysis = None
            self.validity.update("not counting")
            self.enter("idle")
        self._check(analysis, analysis.ended)
        if not self.tally.value.valid_frames:
            why = self.tally.value.spoiled_by or "too few frames"
            self.events.emit("warning", self.name, message=f"no frame could be counted ({why})")

    @command(states=["idle"], timeout=math.inf)
    async def count(self, duration: Amount, record: bool | None = None) -> Tally:
        """Counts for a time, and returns the totals."""
        _seconds(duration)
        async with self.counting(duration, record=record) as landings:
            async for _ in landings:
                pass
        return self.tally.value

    async def run(self) -> None:
        await self._lighting.stamp(self._camera, self._ring)

    async def make_safe(self) -> None:
        if self._analysis and not self._analysis.stopping:
            self._halted = True
            self._analysis.stop()

    def _settings(self) -> "DetectorSettings":
        from ...processing.landings import DetectorSettings

        camera = self._camera
        return DetectorSettings(
            polarity=self._polarity, full_scale=camera.full_scale, pixel_size=camera.pixel_size
        )

    def _show(self, tally: Tally) -> None:
        self._silence = 0
        if tally.valid_frames != self.tally.value.valid_frames or not tally.frames:
            self._blindness = 0
        self.tally.value = tally
        self.confirmed.update(tally.confirmed)
        self.validity.update(tally.spoiled_by or "valid")

    async def _supervise(
        self,
        analysis: Analysis,
        seconds: float,
        landings: "_Landings",
        task_status: trio.TaskStatus[None],
    ) -> None:
        """Ends the stretch when it is over, and raises when it cannot go on."""
        camera, troubles = self._camera, list[str]()
        end, darkness = trio.current_time() + seconds, 0.0

        def notice(event: Event) -> None:
            if event.kind == "fault":
                troubles.append(f"{event.source} failed: {event.data['error']}")
            elif event.source == f"{camera.name}.state" and event.data["value"] == "idle":
                troubles.append(f"{camera.name} was stopped")

        with self.events.listening(notice):
            task_status.started()
            while not analysis.ended.is_set():
                if trio.current_time() >= end or camera.state.value == "finished":
                    analysis.stop()
                    end = math.inf
                self._silence += TICK
                self._blindness += TICK
                darkness = darkness + TICK if self._lighting.dark else 0
                if analysis.busy and self._silence > ANSWERING:
                    self._check(analysis, analysis.ended)
                if not analysis.stopping and (
                    trouble := troubles[0] if troubles else self._stall(analysis, darkness)
                ):
                    raise DeviceError(f"{self.name}: counting cannot go on, because {trouble}")
                with trio.move_on_at(min(trio.current_time() + TICK, end)):
                    await analysis.ended.wait()
        self._check(analysis, analysis.ended)
        if self._halted:
            raise StateError(f"{self.name}: counting was cut short, as the rig was made safe")
        landings.end()

    def _stall(self, analysis: Analysis, darkness: float) -> str:
        if not analysis.busy and self._silence > frame_timeout(self._camera):
            return (
                f"no frame has come from {self._camera.name} for {self._silence:.0f} s; "
                "check the camera and its cable"
            )
        if darkness > self._patience:
            return f"the laser has been off for {self._patience:g} s; switch it on before counting"
        if self._blindness > self._blind_limit:
            return (
                f"no frame has been valid for {self._blind_limit:g} s ({self.validity.value}); "
                "remove the cause, or raise `blind_limit`"
            )
        return ""

    def _give_up(self, waited: float, endless: bool) -> bool:
        """Raises if a wait for a landing has become pointless. Says whether it may be so."""
        flowing = (p.state.value != "stopped" and p.rate.value != 0 for p in self._pumps)
        if not endless or not self._pumps or any(flowing):
            return False
        if waited > self._patience:
            raise StateError(
                f"{self.name}: nothing has landed for {self._patience:g} s, and nothing is being "
                "pumped. Leave the loop when the pump stops, or give the counting a duration"
            )
        return True

    def _check(self, analysis: Analysis, expected: trio.Event) -> None:
        if isinstance(error := analysis.error, StrettoError):
            raise DeviceError(f"{self.name}: {error}") from error
        if error:
            cause = f"{type(error).__name__}: {error}".splitlines()[0]
            raise DeviceError(f"{self.name}: the detector failed with {cause}") from error
        if not expected.is_set():
            raise DeviceError(f"{self.name}: the detector does not answer")


class _Landings:
    """Holds landings until they are asked for. Not a generator, so `break` leaves nothing open."""

    def __init__(self, all_states: bool, in_vain: Callable[[float], bool]) -> None:
        self._all_states, self._in_vain = all_states, in_vain
        self._waiting: deque[Landing] = deque()
        self._unsettled: set[int] = set()
        self._ended = False
        self._news = trio.lowlevel.ParkingLot()

    def add(self, landings: list[Landing]) -> None:
        for landing in landings:
            if landing.state == "provisional":
                self._unsettled.add(landing.id)
            else:
                self._unsettled.discard(landing.id)
            if self._all_states or landing.state == "confirmed":
                self._waiting.append(landing)
                self._news.unpark_all()

    def end(self) -> None:
        self._ended = True
        self._news.unpark_all()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Landing:
        await trio.lowlevel.checkpoint()
        waited = 0.0
        while not self._waiting:
            if self._ended:
                raise StopAsyncIteration
            waited = waited + TICK if not self._unsettled and self._in_vain(waited) else 0
            with trio.move_on_after(TICK):
                await self._news.park()
        return self._waiting.popleft()


def _seconds(amount: Amount) -> float:
    if (seconds := magnitude(amount, "s")) <= 0:
        raise LimitError(f"{amount} must be longer than 0 s")
    return seconds
