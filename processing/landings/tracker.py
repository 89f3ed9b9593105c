"""Merges sightings into one landing a particle, and confirms or withdraws each."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Literal

from ...acquisition import Evidence, Landing, StrettoError
from .settings import BLOCK, DELAY, DetectorSettings
from .sighting import RINGS, Sighting
from .timeline import Timeline

_CELL = 2 * RINGS
_PIXEL_FRAMES_A_STRAY = 5e7
_REMEMBERED = 4  # Steps for which a settled particle still explains its late echoes.


@dataclass(slots=True, eq=False)
class _Track:
    best: Sighting
    due: int
    cell: list["_Track"]
    neighbours: list["_Track"]
    id: int | None = None
    """Set while it is provisional."""


class Tracker:
    """Follows spots of both signs, since the lobes of a particle have either."""

    def __init__(self, settings: DetectorSettings, timeline: Timeline, first_id: int) -> None:
        self._settings, self._timeline, self._next_id = settings, timeline, first_id
        self._sign = settings.sign
        self._cells: defaultdict[tuple[int, int], list[_Track]] = defaultdict(list)
        self._due: defaultdict[int, list[_Track]] = defaultdict(list)
        self._opposite = 0
        self.confirmed = 0
        self.withdrawn = Counter[str]()
        self.landings: list[Landing] = []
        """Changes of state, until the caller takes them. So too `evidence`."""
        self.evidence: list[Evidence] = []

    def step(self, step: int, sightings: list[Sighting]) -> None:
        if len(sightings) > 1:  # Strongest first, and never in the device's order, which varies.
            sightings.sort(key=lambda s: (-abs(s.score), s.x, s.y, s.onset, s.final))
        for sighting in sightings:
            self._take(step, sighting)
        if self._timeline.spoiled_by(step, step):
            for due in range(step, step + DELAY + 1):
                for track in self._due.get(due, ()):
                    self._withdraw_if_spoiled(track, step)
        for track in self._due.get(step, ()):
            self._settle(track, step)
        for track in self._due.pop(step - _REMEMBERED, ()):
            track.cell.remove(track)
            track.neighbours.clear()

    def check_polarity(self, least: int) -> None:
        """Raises if `least` or more spots of the other sign have landed, and few of this one.

        A long blank gathers some by chance, and some that are particles leaving.
        """
        by_chance = self._timeline.valid_frames * self._timeline.valid_area / _PIXEL_FRAMES_A_STRAY
        if self._opposite >= max(least + by_chance, 4 * self.confirmed):
            chosen = self._settings.polarity
            other = "dark" if chosen == "bright" else "bright"
            raise StrettoError(
                f"The spots are {other}, not {chosen}: {self._opposite} {other} ones landed and "
                f'{self.confirmed} {chosen}. Use --polarity {other}, or polarity = "{other}" '
                "under [counter] in the rig file."
            )

    def _take(self, step: int, new: Sighting) -> None:
        x, y, cells = new.x, new.y, self._cells
        left, top = int((x - RINGS) // _CELL), int((y - RINGS) // _CELL)
        near = [
            track
            for cell in ((left, top), (left + 1, top), (left, top + 1), (left + 1, top + 1))
            for track in cells[cell]
            if -RINGS < track.best.x - x < RINGS and -RINGS < track.best.y - y < RINGS
        ]
        # One that was given up for lack of a final view may start again when that comes late.
        known = (track for track in near if track.due >= step or track.best.final)
        if same := near and [track for track in known if new.repeats(track.best)]:
            if len(same) > 1:
                same.sort(key=lambda track: abs(track.best.onset - new.onset))
            if same[0].due >= step and new.outranks(same[0].best):
                same[0].best = new
        elif new.stays:
            cell = cells[int(x // _CELL), int(y // _CELL)]
            track = _Track(new, max(new.onset // BLOCK + DELAY, step), cell, near)
            cell.append(track)
            self._due[track.due].append(track)
            for other in near:
                other.neighbours.append(track)
            if not (near and any(new.belongs_to(other.best) for other in near)):
                self._announce(track)
                self._withdraw_if_spoiled(track, step)

    def _settle(self, track: _Track, step: int) -> None:
        best, others = track.best, track.neighbours
        if cause := self._timeline.spoiled_by(best.onset // BLOCK, step):
            self._withdraw(track, cause)
        elif not (best.final and best.stays):
            self._withdraw(track, "did not stay")
        elif others and any(other.best.stays and best.belongs_to(other.best) for other in others):
            self._withdraw(track, "part of another")
        elif best.score * self._sign < 0:
            self._opposite += 1
            self.check_polarity(12)
        else:
            self._announce(track)
            self._report(track, "confirmed")
            self.confirmed += 1

    def _announce(self, track: _Track) -> None:
        if track.id is None and track.best.score * self._sign > 0:
            track.id = self._next_id
            self._next_id += 1
            self._report(track, "provisional")

    def _withdraw_if_spoiled(self, track: _Track, step: int) -> None:
        if cause := self._timeline.spoiled_by(track.best.onset // BLOCK, step):
            self._withdraw(track, cause)

    def _withdraw(self, track: _Track, reason: str) -> None:
        if track.id is not None:
            self._report(track, "withdrawn", reason)
            self.withdrawn[reason] += 1

    def _report(
        self,
        track: _Track,
        state: Literal["provisional", "confirmed", "withdrawn"],
        reason: str = "",
    ) -> None:
        assert track.id is not None
        best, size = track.best, self._settings.pixel_size
        info = self._timeline.info(best.onset)
        self.landings.append(
            Landing(
                track.id,
                state,
                info.number,
                best.x,
                best.y,
                best.contrast,
                abs(best.score),
                best.sigma,
                time_s=None if math.isnan(info.time) else info.time,
                x_um=size and best.x * size[0],
                y_um=size and best.y * size[1],
                reason=reason,
            )
        )
        if state != "provisional":
            self.evidence.append(best.evidence(track.id, info.number))
            track.id = None
