"""A run's measurements over the same frames, from a new analysis."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import msgspec

from ..records import Findings, Measurement
from ..spread import Spread, bare_patches
from .run import Run
from .spans import Owners, add_up


class Recount:
    """Hears the findings of each counting. Without a run, there are no measurements."""

    def __init__(self, run: Run | None) -> None:
        spans = [span.emptied() for span in run.spans] if run else []
        self._live = [  # What followed from the live counts does not hold for new ones.
            msgspec.structs.replace(one, concentration=None, sizes=None, flags=[])
            for one in (run.measurements if run else [])
        ]
        self.owners = Owners(spans, {one.id: one.label for one in self._live})
        self._landed = defaultdict[int, list[tuple[int, str]]](list)
        self._sizes: dict[int, Sequence[float] | None] = {}
        self._reach: dict[int, int] = {}
        self._spreads: dict[int | None, Spread] = {}

    def hear(
        self,
        counting: int,
        findings: Findings,
        pixel_size: Sequence[float] | None,
        new_spread: Callable[[], Spread],
    ) -> None:
        if self.owners:
            for one in findings.landings:
                if (owner := self.owners.of(counting, one.frame)[0]) not in self._spreads:
                    self._spreads[owner] = new_spread()
                self._spreads[owner].hear([one])
            self._sizes[counting] = pixel_size
            self._landed[counting] += [
                (one.frame, one.region) for one in findings.landings if one.state == "confirmed"
            ]
            for block in findings.coverage:
                self.owners.cover(counting, block)
                self._reach[counting] = block.last

    def measurements(self) -> list[Measurement]:
        """One whose frames were not all recorded says so, in `ended`."""
        spans = self.owners.spans
        cut = {span.measurement for span in spans if self._reach.get(span.counting, -1) < span.last}
        plans = [
            msgspec.structs.replace(one, ended="frames missing") if one.id in cut else one
            for one in self._live
        ]
        return [
            msgspec.structs.replace(one, flags=bare_patches([(self._spreads[one.id], one)]))
            if one.count
            else one
            for one in add_up(plans, spans, self._landed, self._sizes)
        ]
