"""The frames of measurements, and what they add up to: live, from a journal or analysed anew."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from ..records import Coverage, Measurement, Region, Tally
from .summary import summarise


class Span(msgspec.Struct):
    """Frames of one counting, first and last included, that belong to a measurement."""

    measurement: int
    counting: int
    first: int
    last: int
    start_s: float
    flow_ul_min: float | None = None
    valid_frames: int = 0
    valid_time_s: float | None = 0.0
    """None where frames have no times."""
    valid_area_px: float = 0.0
    regions: dict[str, float] = {}
    """The part of that area in each named region."""

    def cover(self, block: Coverage) -> None:
        """Adds the valid frames of a block that lie within the span."""
        frames = min(block.last, self.last) - max(block.first, self.first) + 1
        if frames > 0 and block.area_px:
            self.valid_frames += frames
            self.valid_area_px += (block.area_px - self.valid_area_px) * frames / self.valid_frames
            for name, area in block.regions.items():
                mean = self.regions.get(name, 0.0)
                self.regions[name] = mean + (area - mean) * frames / self.valid_frames
            seconds = block.seconds * frames / (block.last - block.first + 1)
            unknown = self.valid_time_s is None or math.isnan(seconds)
            self.valid_time_s = None if unknown else (self.valid_time_s or 0) + seconds

    def emptied(self) -> "Span":
        """The same frames, before they are analysed."""
        return Span(*msgspec.structs.astuple(self)[:6])


class Owners:
    """Finds the span, and so the measurement, of a frame. It is false if there are none."""

    def __init__(self, spans: Iterable[Span], labels: Mapping[int, str]) -> None:
        self.spans = sorted(spans, key=_start)
        self._labels = labels

    def __bool__(self) -> bool:
        return bool(self._labels)

    def of(self, counting: int, frame: int) -> tuple[int | None, str | None]:
        """The id and the label."""
        for span in self._within(counting, frame, frame):
            return span.measurement, self._labels[span.measurement]
        return None, None

    def cover(self, counting: int, block: Coverage) -> None:
        for span in self._within(counting, block.first, block.last):
            span.cover(block)

    def _within(self, counting: int, first: int, last: int) -> list[Span]:
        start = bisect_left(self.spans, (counting, first), key=lambda s: (s.counting, s.last))
        return self.spans[start : bisect_right(self.spans, (counting, last), key=_start)]


def _start(span: Span) -> tuple[int, int]:
    return span.counting, span.first


def add_up(
    measurements: Iterable[Measurement],
    spans: Iterable[Span],
    landed: Mapping[int, Iterable[tuple[int, str]]],
    pixel_sizes: Mapping[int, Sequence[float] | None],
) -> list[Measurement]:
    """Fills in the numbers, from each counting's pixel size and landings: frame and region."""
    frames = {key: sorted(landed[key]) for key in landed}
    parts = defaultdict[int, list[Span]](list)
    for span in spans:
        parts[span.measurement].append(span)

    def tally(span: Span) -> Tally:
        size, sights = pixel_sizes.get(span.counting), frames.get(span.counting, [])
        own = sights[bisect_left(sights, (span.first,)) : bisect_left(sights, (span.last + 1,))]
        counts = Counter(region for _, region in own)
        return Tally(
            confirmed=len(own),
            regions={name: Region(counts[name], area) for name, area in span.regions.items()},
            valid_frames=span.valid_frames,
            valid_time_s=span.valid_time_s,
            valid_area_px=span.valid_area_px,
            valid_area_um2=span.valid_area_px * size[0] * size[1] if size else None,
        )

    def total(measurement: Measurement, own: list[Span]) -> Measurement:
        totals = summarise([tally(span) for span in own])
        flows = [(s.flow_ul_min, s.valid_frames) for s in own if s.flow_ul_min is not None]
        weight = sum(frames for _, frames in flows)
        return msgspec.structs.replace(
            measurement,
            count=totals.confirmed,
            valid_frames=totals.valid_frames,
            valid_time_s=totals.valid_time_s,
            valid_area_px=totals.valid_area_px,
            valid_area_um2=totals.valid_area_um2,
            flow_ul_min=sum(flow * frames for flow, frames in flows) / weight if weight else None,
            regions=totals.regions,
            start_s=own[0].start_s if own else None,
        )

    return [total(measurement, parts[measurement.id]) for measurement in measurements]
