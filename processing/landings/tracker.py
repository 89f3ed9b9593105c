"""Merges measured peaks into one landing a particle, and confirms or withdraws each."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...acquisition import Evidence, Landing, StrettoError
from .pipeline import HEAD, PATCH, SPAN
from .settings import BLOCK, DELAY, DetectorSettings
from .timeline import Timeline

_RINGS = 48  # Pixels. How far a particle's rings reach.
_CELL = 2 * _RINGS


class Peak(NamedTuple):
    """A record of measure.cl."""

    is_spot: float
    x: float
    y: float
    contrast: float
    sigma: float
    score: float
    onset: float
    """The first frame that shows it, from the start of the step's block."""
    lead: float
    """The frames of the trace before that."""
    length: float
    final: float
    stays: float
    clarity: float
    """The step in the trace, over one frame's noise there."""


@dataclass(slots=True, eq=False)
class _Track:
    peak: Peak
    record: NDArray[np.float32]
    onset: int
    due: int
    cell: tuple[int, int]
    id: int | None = None
    """Set while it is provisional."""


class Tracker:
    """Follows peaks of both signs, since the lobes of a spot have either."""

    def __init__(self, settings: DetectorSettings, timeline: Timeline, first_id: int) -> None:
        self._settings, self._timeline, self._next_id = settings, timeline, first_id
        self._cells: defaultdict[tuple[int, int], list[_Track]] = defaultdict(list)
        self._due: defaultdict[int, list[_Track]] = defaultdict(list)
        self._forgotten: defaultdict[int, list[_Track]] = defaultdict(list)
        self._opposite = 0
        self.confirmed = 0
        self.withdrawn = Counter[str]()
        self.landings: list[Landing] = []
        """Changes of state, until the caller takes them. So too `evidence`."""
        self.evidence: list[Evidence] = []

    def step(self, step: int, records: NDArray[np.float32]) -> None:
        if len(records):
            records = records.reshape(-1, records.shape[-1])
            peaks = [Peak._make(head) for head in records[:, :HEAD].tolist()]
            # Strongest first, and in an order that does not depend on the device's scheduling.
            spots = ((-abs(peak.score), peak, n) for n, peak in enumerate(peaks) if peak.is_spot)
            for _, peak, n in sorted(spots):
                self._take(step, peak, records[n])
        if self._timeline.spoiled_by(step, step):
            for due in sorted(self._due):
                for track in self._due[due]:
                    self._withdraw_if_spoiled(track, step)
        for track in self._due.pop(step, ()):
            self._settle(track, step)
            self._forgotten[step + 4].append(track)
        for track in self._forgotten.pop(step, ()):
            self._cells[track.cell].remove(track)

    def check_polarity(self, least: int) -> None:
        if self._opposite >= max(least, 4 * self.confirmed):
            chosen = self._settings.polarity
            other = "dark" if chosen == "bright" else "bright"
            raise StrettoError(
                f"The spots are {other}, not {chosen}: {self._opposite} {other} ones landed and "
                f'{self.confirmed} {chosen}. Use --polarity {other}, or polarity = "{other}" '
                "under [counter] in the rig file."
            )

    def _take(self, step: int, peak: Peak, record: NDArray[np.float32]) -> None:
        onset = step * BLOCK + int(peak.onset)
        near = list(self._near(peak))
        if same := [track for track in near if _same_particle(peak, onset, track)]:
            track = min(same, key=lambda track: abs(track.onset - onset))
            if track.due >= step and _standing(peak) > _standing(track.peak):
                track.peak, track.record, track.onset = peak, record, onset
            return
        if not peak.stays:
            return
        cell = int(peak.x // _CELL), int(peak.y // _CELL)
        track = _Track(peak, record, onset, max(onset // BLOCK + DELAY, step), cell)
        self._cells[cell].append(track)
        self._due[track.due].append(track)
        if not any(_belongs_to(track, other) for other in near):
            self._announce(track)
            self._withdraw_if_spoiled(track, step)

    def _settle(self, track: _Track, step: int) -> None:
        peak = track.peak
        if self._timeline.spoiled_by(track.onset // BLOCK, step):
            self._withdraw_if_spoiled(track, step)
        elif not (peak.final and peak.stays):
            self._withdraw(track, "did not stay")
        elif any(_belongs_to(track, other) for other in self._near(peak) if other.peak.stays):
            self._withdraw(track, "part of another")
        elif peak.score * self._settings.sign < 0:
            self._opposite += 1
            self.check_polarity(12)
        else:
            self._announce(track)
            self._report(track, "confirmed")
            self.confirmed += 1

    def _announce(self, track: _Track) -> None:
        if track.id is None and track.peak.score * self._settings.sign > 0:
            track.id, self._next_id = self._next_id, self._next_id + 1
            self._report(track, "provisional")

    def _withdraw_if_spoiled(self, track: _Track, step: int) -> None:
        self._withdraw(track, self._timeline.spoiled_by(track.onset // BLOCK, step))

    def _withdraw(self, track: _Track, reason: str) -> None:
        if reason and track.id is not None:
            self._report(track, "withdrawn", reason)
            self.withdrawn[reason] += 1

    def _report(
        self,
        track: _Track,
        state: Literal["provisional", "confirmed", "withdrawn"],
        reason: str = "",
    ) -> None:
        assert track.id is not None
        peak, info, size = track.peak, self._timeline.info(track.onset), self._settings.pixel_size
        self.landings.append(
            Landing(
                track.id,
                state,
                info.number,
                peak.x,
                peak.y,
                peak.contrast,
                abs(peak.score),
                peak.sigma,
                time_s=None if math.isnan(info.time) else info.time,
                x_um=size and peak.x * size[0],
                y_um=size and peak.y * size[1],
                reason=reason,
            )
        )
        if state != "provisional":
            record = track.record.copy()
            patch = record[HEAD + SPAN :].reshape(PATCH, PATCH)
            trace = record[HEAD : HEAD + int(peak.length)]
            self.evidence.append(Evidence(track.id, patch, trace, info.number - int(peak.lead)))
            track.id = None

    def _near(self, peak: Peak) -> Iterator[_Track]:
        column, row = int((peak.x - _RINGS) // _CELL), int((peak.y - _RINGS) // _CELL)
        for cell in (column, row), (column + 1, row), (column, row + 1), (column + 1, row + 1):
            yield from self._cells.get(cell, ())


def _standing(peak: Peak) -> tuple[float, float, float]:
    """Which of two views of a particle to keep."""
    return peak.final, peak.stays, abs(peak.score)


def _slack(peak: Peak) -> float:
    """By how many frames its onset may be off: the fainter, the more."""
    return min(2 + 20 / max(peak.clarity, 0.1) ** 2, 2 * BLOCK)


def _same_particle(peak: Peak, onset: int, track: _Track) -> bool:
    other = track.peak
    return (
        math.hypot(peak.x - other.x, peak.y - other.y) < max(3.0, 1.2 * other.sigma)
        and abs(onset - track.onset) <= _slack(peak) + _slack(other)
        and peak.score * other.score > 0
    )


def _belongs_to(track: _Track, other: _Track) -> bool:
    """Whether it is a lobe or ring of a stronger spot: weaker, close by, and of the same moment."""
    part, core = track.peak, other.peak
    if abs(part.score) >= abs(core.score) or abs(track.onset - other.onset) > _slack(part):
        return False
    share = abs(part.contrast / core.contrast)
    reach = _RINGS if share < 0.3 else core.sigma * (6 if share < 0.7 else 2.5)
    return math.hypot(part.x - core.x, part.y - core.y) < reach
