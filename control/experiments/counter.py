"""Live counting of landings, as a device: `rig.counter`."""

import math
from collections.abc import AsyncGenerator, AsyncIterable, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Literal

import trio

from ...acquisition import Findings, Landing, Tally
from ...devices import (
    Amount,
    Camera,
    Device,
    DeviceError,
    LimitError,
    Reading,
    StateError,
    StrettoError,
    command,
    magnitude,
    stream,
    ungrouped,
)
from ..feedback import Disturbances
from .analysis import Analysis
from .arrivals import Arrivals
from .watchdog import ANSWERING, TICK, Watchdog

if TYPE_CHECKING:
    from ...acquisition.ring import Ring
    from ...acquisition.runs import RunWriter

BUILDING = 300.0
"""Seconds that the detector may take to be built."""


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

    def attach(self, camera: Camera, ring: "Ring", run: "RunWriter") -> None:
        self._camera, self._ring, self._run = camera, ring, run

    def link(self, devices: Mapping[str, Device]) -> None:
        self._devices = list(devices.values())

    @stream(states=["idle"])
    @asynccontextmanager
    async def counting(
        self, duration: Amount | None = None, all_states: bool = False, record: bool | None = None
    ) -> AsyncGenerator[AsyncIterable[Landing]]:
        """Counts while the block lasts, or for `duration`, and yields the confirmed landings.

        With `all_states`, each comes as provisional, and again as confirmed or withdrawn.
        """
        seconds, camera = math.inf if duration is None else _seconds(duration), self._camera
        if camera.state.value == "finished":
            raise StateError(
                f"{self.name}: {camera.name} has played its file to the end, so there is nothing "
                "more to count. With `loop = true` in the rig file it starts again"
            )
        await camera.prepare()
        if self._analysis:
            raise StateError(f"{self.name}: another counting began first")
        watchdog = Watchdog(camera, self._devices, self._patience, self._blind_limit)

        def in_vain(waited: float) -> bool:
            if (idle := duration is None and watchdog.flow_stopped) and waited > self._patience:
                raise StateError(
                    f"{self.name}: nothing has landed for {self._patience:g} s, and nothing is "
                    "being pumped. Leave the loop when the pump stops, or give the counting a "
                    "duration"
                )
            return idle

        def report(findings: Findings) -> None:
            if self._analysis is analysis:
                self._show(findings.tally)
                watchdog.hear(findings.tally)
                landings.add(findings.landings)

        landings = Arrivals(all_states, in_vain)
        record = self._record if record is None else record
        analysis = Analysis(
            self._ring, self._run, camera, self._polarity, record, report, self.warn
        )
        self._analysis, self._halted = analysis, False
        self.enter("counting")
        self._show(Tally(spoiled_by="starting"))
        try:
            with trio.move_on_after(BUILDING):
                await analysis.ready.wait()
            self._check(analysis, analysis.ready)
            if not analysis.stopping:
                await camera.start()
            with ungrouped(), self.events.listening(watchdog.notice):
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._supervise, analysis, watchdog, seconds, landings)
                    yield landings
                    nursery.cancel_scope.cancel()
        finally:
            analysis.stop()
            # One that is still being built has nothing to journal.
            if analysis.ready.is_set() and not watchdog.detector_hangs:
                with trio.move_on_after(ANSWERING, shield=True):
                    await analysis.ended.wait()
            landings.end()
            self._analysis = None
            self.validity.update("not counting")
            self.enter("idle")
        self._check(analysis, analysis.ended)
        if not self.tally.value.valid_frames:
            why = self.tally.value.spoiled_by or "too few frames"
            self.warn(f"no frame could be counted ({why})")

    @command(states=["idle"], timeout=math.inf)
    async def count(self, duration: Amount, record: bool | None = None) -> Tally:
        """Counts for a time, and returns the totals."""
        _seconds(duration)
        async with self.counting(duration, record=record) as landings:
            async for _ in landings:
                pass
        return self.tally.value

    async def run(self) -> None:
        await Disturbances(self._devices).stamp(self._camera, self._ring)

    async def make_safe(self) -> None:
        if self._analysis and not self._analysis.stopping:
            self._halted = True
            self._analysis.stop()

    def _show(self, tally: Tally) -> None:
        self.tally.value = tally
        self.confirmed.update(tally.confirmed)
        self.validity.update(tally.spoiled_by or "valid")

    async def _supervise(
        self, analysis: Analysis, watchdog: Watchdog, seconds: float, landings: Arrivals
    ) -> None:
        """Ends the stretch when it is over, and raises when it cannot go on."""
        end = trio.current_time() + seconds
        while not (analysis.ended.is_set() or watchdog.detector_hangs):
            if trio.current_time() >= end or self._camera.state.value == "finished":
                analysis.stop()
                end = math.inf
            watchdog.tick(self._ring.next_number, analysis.busy)
            if not analysis.stopping and (obstacle := watchdog.obstacle()):
                raise DeviceError(f"{self.name}: counting cannot go on, because {obstacle}")
            with trio.move_on_at(min(trio.current_time() + TICK, end)):
                await analysis.ended.wait()
        self._check(analysis, analysis.ended)
        if self._halted:
            raise StateError(f"{self.name}: counting was cut short, as the rig was made safe")
        landings.end()

    def _check(self, analysis: Analysis, expected: trio.Event) -> None:
        if isinstance(error := analysis.error, StrettoError):
            raise DeviceError(f"{self.name}: {error}") from error
        if error:
            cause = f"{type(error).__name__}: {error}".splitlines()[0]
            raise DeviceError(f"{self.name}: the detector failed with {cause}") from error
        if not expected.is_set():
            raise DeviceError(f"{self.name}: the detector does not answer")


def _seconds(amount: Amount) -> float:
    if (seconds := magnitude(amount, "s")) <= 0:
        raise LimitError(f"{amount} must be longer than 0 s")
    return seconds
