"""One stretch of counting, from building the detector until its last findings are in."""

import math
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

import trio

from ...acquisition import Findings, Landing
from ...devices import DeviceError, StateError, StrettoError, ungrouped
from .analysis import Analysis, Audience
from .arrivals import Arrivals
from .herald import Herald
from .warmup import BUILDING
from .watchdog import ANSWERING, TICK, Watchdog

if TYPE_CHECKING:
    from .counter import Counter


class Stretch:
    """Hands the detector's findings to all who wait for them. Making it starts the analysis."""

    def __init__(
        self,
        counter: "Counter",
        analyse: Callable[[Audience], Analysis],
        seconds: float,
        all_states: bool | None,
        patience: float,
        blind_limit: float,
    ) -> None:
        self._counter, self._seconds, self._patience = counter, seconds, patience
        self._watchdog = Watchdog(counter.camera, counter.devices, patience, blind_limit)
        self._landings, self._herald = Arrivals(all_states, self._in_vain), Herald(counter)
        self._halted = False
        audience = Audience(self._herald.gaps, self._announce, self._account, counter.warn)
        self.analysis = analyse(audience)

    def halt(self) -> None:
        """For the safe state. The block then ends with an error."""
        if not self.analysis.stopping:
            self._halted = True
            self.analysis.stop()

    @asynccontextmanager
    async def running(self) -> AsyncGenerator[AsyncIterable[Landing]]:
        counter, analysis, watchdog = self._counter, self.analysis, self._watchdog
        self._herald.begin()
        try:
            with trio.move_on_after(BUILDING):
                await analysis.ready.wait()
            self._check(analysis.ready)
            counter.warm_up.done.set()
            if not analysis.stopping:
                await counter.camera.start()
            with ungrouped(), counter.events.listening(watchdog.notice, "fault", "change"):
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._supervise)
                    yield self._landings
                    nursery.cancel_scope.cancel()
        finally:
            analysis.stop()
            # One that is still being built has nothing to journal.
            if analysis.ready.is_set() and not watchdog.detector_hangs:
                with trio.move_on_after(ANSWERING, shield=True):
                    await analysis.ended.wait()
            self._landings.end()
            if counter.measuring:
                counter.measuring.ledger.suspend(analysis.next_frame)
            self._herald.end()
        self._check(analysis.ended)

    async def _supervise(self) -> None:
        """Ends the stretch when it is over, and raises when it cannot go on."""
        counter, analysis, watchdog = self._counter, self.analysis, self._watchdog
        stopwatch = counter.gate.stopwatch
        end, tick = stopwatch.now() + self._seconds, TICK
        while not (analysis.ended.is_set() or watchdog.detector_hangs):
            if stopwatch.now() >= end - 1e-9 or counter.camera.state.value == "finished":
                analysis.stop()
                end = math.inf
            watchdog.tick(analysis.next_frame, analysis.busy, tick)
            self._landings.tick(tick)
            if not analysis.stopping and (obstacle := watchdog.obstacle()):
                raise DeviceError(f"{counter.name}: counting cannot go on, because {obstacle}")
            if counter.measuring and not counter.measuring.ledger.open:
                counter.measuring.nudge()
            tick = await analysis.tick(math.inf if stopwatch.paused else end - stopwatch.now())
        self._check(analysis.ended)
        if self._halted:
            raise StateError(f"{counter.name}: counting was cut short, as the rig was made safe")
        self._landings.end()
        if counter.measuring:
            counter.measuring.nudge()

    def _announce(self, findings: Findings) -> None:
        if self._counter.analysis is self.analysis:  # and not one that was left behind
            self._herald.announce(findings)
            self._landings.add(findings.landings)

    def _account(self, findings: Findings) -> None:
        if self._counter.analysis is self.analysis:
            self._herald.account(findings)
            self._watchdog.hear(findings.tally)
            if measuring := self._counter.measuring:
                measuring.hear(self.analysis.counting, findings)

    def _in_vain(self, waited: float) -> bool:
        idle = self._seconds == math.inf and self._watchdog.flow_stopped
        if idle and waited > self._patience:
            raise StateError(
                f"{self._counter.name}: nothing has landed for {self._patience:g} s, and nothing "
                "is being pumped. Leave the loop when the pump stops, or give the counting a "
                "duration"
            )
        return idle

    def _check(self, expected: trio.Event) -> None:
        name, error = self._counter.name, self.analysis.error
        if isinstance(error, StrettoError):
            raise DeviceError(f"{name}: {error}") from error
        if error:
            cause = f"{type(error).__name__}: {error}".splitlines()[0]
            raise DeviceError(f"{name}: the detector failed with {cause}") from error
        if not expected.is_set():
            raise DeviceError(f"{name}: the detector does not answer")
