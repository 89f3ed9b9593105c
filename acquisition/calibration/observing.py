"""What a run's journal has on each measurement, beyond its count."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..records import Measurement
from ..spread import Spread, bare_patches
from .conditions import FLOW, Conditions, flow_condition

if TYPE_CHECKING:
    from ..runs import Run, Span


class Observed(NamedTuple):
    measurement: Measurement
    conditions: list[Conditions]
    """At its start and, once it is over, at its end."""
    progress: NDArray[Any]
    """How far through its valid frames each landing came, from 0 to 1."""
    contrasts: NDArray[Any]
    limits: NDArray[Any]
    """The least contrast that would have counted where each one landed."""
    density: float | None
    """The run's landings up to its end, per µm²."""
    patches: list[str]
    """The flags of its bare patches."""

    @property
    def faint(self) -> int:
        """How many landings lay within a quarter above the threshold."""
        return int((self.contrasts < 1.25 * self.limits).sum())


def effort(measurement: Measurement) -> float:
    """Valid time × valid area, in the units of its rate."""
    return 1 / rate if (rate := msgspec.structs.replace(measurement, count=1).rate) else 0.0


def observe(run: "Run", measurements: Sequence[Measurement]) -> list[Observed]:
    from ..runs.journal import Journal

    noted, spans = defaultdict[int, list[Conditions]](list), defaultdict[int, list["Span"]](list)
    for event in run.events_of("conditions"):
        values = msgspec.convert(event.data["values"], Conditions)
        noted[event.data["measurement"]].append({k: v for k, v in values.items() if k != FLOW})
    for span in run.spans:
        spans[span.measurement].append(span)
    columns = "counting:i8 frame:i8 x:f8 y:f8 contrast:f8 score:f8"
    landings: Any = Journal(run.path).table(
        columns, "landings WHERE state = 'confirmed' ORDER BY counting, frame"
    )
    intervals: Any = run.intervals
    countings = {one.id: one for one in run.countings}
    thresholds = {key: one.settings.get("threshold", 0) for key, one in countings.items()}
    order = landings["counting"] << 40 | landings["frame"]

    def of(one: Measurement) -> Observed:
        own, places, limits, frames, so_far = [landings[:0]], [np.zeros(0)], [np.zeros(0)], 0, 0
        spreads: list[Spread] = []
        for span in spans[one.id]:
            ends = [span.counting << 40 | frame for frame in (span.first, span.last + 1)]
            first, so_far = np.searchsorted(order, ends).tolist()
            own.append(these := landings[first:so_far])
            if len(these) and (counting := countings.get(span.counting)):
                spreads.append(counting.spread(these["x"], these["y"]))
            spoiled = intervals[intervals["counting"] == span.counting]
            valid = _valid_before(np.append(these["frame"], span.last + 1), span.first, spoiled)
            places.append(frames + valid[:-1] + 0.5)
            frames += valid[-1]
            margins = np.fmax(abs(these["score"]) / (thresholds.get(span.counting) or 1e-9), 1)
            limits.append(abs(these["contrast"]) / margins)
        contrasts = abs(np.concatenate(own)["contrast"])
        sized = np.isfinite(contrasts) & (contrasts > 0)
        sized[one.count :] = False  # a live run has moved on since it was counted
        return Observed(
            one,
            [flow_condition(one.flow_ul_min) | each for each in noted[one.id]],
            np.concatenate(places) / max(frames, 1),
            contrasts[sized],
            np.concatenate(limits)[sized],
            so_far / one.valid_area_um2 if one.valid_area_um2 else None,
            bare_patches((spread, one) for spread in spreads),
        )

    return [*map(of, measurements)]


def _valid_before(frames: NDArray[Any], first: int, spoiled: Any) -> NDArray[Any]:
    """How many frames from `first` up to each of these lie in no spoiled interval."""
    edges = np.column_stack([spoiled["first"], spoiled["last"] + 1]).ravel()
    edges = np.maximum.accumulate(np.maximum(np.append(first, edges), first))
    lost = np.cumsum(np.diff(edges, prepend=first) * (np.arange(len(edges)) % 2 == 0))
    return frames - first - np.interp(frames, edges, lost)
