"""Puts what the detector finds on the rig's stream of events, and into the counter's readings."""

from typing import TYPE_CHECKING

import msgspec

from ...acquisition import Findings, Tally
from .trends import Trends

if TYPE_CHECKING:
    from ...acquisition.ring import Gap
    from .counter import Counter

SLOW_DISK = (
    "the disk is too slow for the camera, so some frames are neither recorded nor counted. "
    "Use a faster disk or fewer frames, or count with `record=False`"
)
_JUDGEABLE = ("", "start", "end", "gap", "paused", "vibration", "change of image")


class Herald:
    """Serves one stretch of counting. Reactions wait for it, so landings go first."""

    def __init__(self, counter: "Counter") -> None:
        self._counter, self._emit = counter, counter.events.emit
        self._trends = Trends()
        self._warned = False
        self._steady_from = self._settled = -1

    def begin(self) -> None:
        self._show(Tally(spoiled_by="starting"))

    def announce(self, findings: Findings) -> None:
        """The landings, and the totals that a handler may go on to read."""
        counter, tally = self._counter, findings.tally
        for landing in findings.landings:
            counter.events.put("landing", counter.name, msgspec.structs.asdict(landing))
        counter.tally.value = tally
        counter.confirmed.update(tally.confirmed)

    def account(self, findings: Findings) -> None:
        """All the rest."""
        counter, tally, trends = self._counter, findings.tally, self._trends
        if tally.spoiled_by not in ("", counter.validity.value) and counter.analysis:
            frame = counter.analysis.next_frame - 1
            self._emit("spoiled", counter.name, cause=tally.spoiled_by, frame=frame)
        for interval in findings.intervals:
            self._emit("interval", counter.name, **msgspec.structs.asdict(interval))
        self._show(tally)
        # A change of light, or a move that the rig makes, would pass for vibration.
        if counter.analysis and (tally.spoiled_by not in _JUDGEABLE or counter.lighting.dark):
            self._steady_from = counter.analysis.next_frame
        if findings.coverage:
            self._settled = findings.coverage[-1].last
        trends.hear(tally, counter.events.now(), self._settled >= self._steady_from)
        counter.rate.update(trends.rate)
        counter.vibration.update(trends.vibration)

    def gaps(self, gaps: list["Gap"]) -> None:
        for gap in gaps:
            self._emit("gap", self._counter.name, **gap._asdict())
            if gap.cause == "withheld" and not self._warned:
                self._warned = True
                self._counter.warn(SLOW_DISK)

    def end(self) -> None:
        self._counter.validity.update("not counting")
        self._counter.rate.update(None)
        self._counter.vibration.update(None)

    def _show(self, tally: Tally) -> None:
        self._counter.tally.value = tally
        self._counter.confirmed.update(tally.confirmed)
        self._counter.validity.update(tally.spoiled_by or "valid")
