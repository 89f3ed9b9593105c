"""Where on the film landings lie, and whether a part of the valid area gets too few of them.

A still bubble, restless noise and a patch without antibodies all leave such a part. It is named
and not cut out: only high counts show it, so cutting would bend a calibration's line.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from .records import Landing, Measurement, Region, Tally

_CELLS = 256
_BORDER = 8
"""Pixels at the frame's edge that are not judged, as a spot there is partly out of view."""
_SPARSE = 0.5
"""A bare patch's density is under this share of the rest's. Flow and light give milder slopes."""
_SMALLEST, _LARGEST = 0.08, 0.75
"""Of the valid area. Less hardly changes a rate, and more is a crowd somewhere else."""
_UNEVEN, _BARE = 14, 6
"""Logarithms of likelihood ratios, against an even film and against `_SPARSE`. The first allows
for the thousands of rectangles that are tried."""
_FEWEST = _UNEVEN / -math.log(1 - _LARGEST)

Rectangles = Sequence[Sequence[int]]
_Layout = tuple[tuple[int, int], Rectangles, dict[str, Rectangles]]


class Spread:
    """Counts landings in a fixed grid, and those of each named region apart."""

    def __init__(
        self, shape: Sequence[int], mask: Rectangles, regions: Mapping[str, Rectangles]
    ) -> None:
        self.layout = msgspec.json.encode([shape, mask, regions])
        self._grid = _grid(self.layout)
        self.counts = np.zeros_like(self._grid.pixels)

    def add(self, x: ArrayLike, y: ArrayLike) -> None:
        ys, xs, zones = self._grid[:3]
        x, y = np.rint(x), np.rint(y)
        inside = (xs[0] <= x) & (x < xs[-1]) & (ys[0] <= y) & (y < ys[-1])
        x, y = x[inside].astype(int), y[inside].astype(int)
        np.add.at(self.counts, (zones[y, x], np.digitize(y, ys) - 1, np.digitize(x, xs) - 1), 1)

    def hear(self, landings: Iterable[Landing]) -> None:
        """Adds those that are confirmed."""
        if places := [(one.x, one.y) for one in landings if one.state == "confirmed"]:
            self.add(*np.transpose(places))


def bare_patches(stretches: Iterable[tuple[Spread, Tally | Measurement]]) -> list[str]:
    """The clearest in each region and outside them, in words. Stretches of one layout add up."""
    alike = defaultdict[bytes, list[tuple[Spread, Tally | Measurement]]](list)
    for spread, totals in stretches:
        if spread.counts.any():
            alike[spread.layout].append((spread, totals))
    found: list[str] = []
    for layout, own in alike.items():
        grid, counts = _grid(layout), np.sum([spread.counts for spread, _ in own], axis=0)
        valid = np.min([grid.valid(totals) for _, totals in own], axis=0)
        found += (_patch(grid, zone, counts[zone], area) for zone, area in enumerate(valid, 1))
    return [*filter(None, found)]


class _Grid(NamedTuple):
    ys: NDArray[Any]
    xs: NDArray[Any]
    """The cells' edges."""
    zones: NDArray[np.uint8]
    """For each pixel: 0 if masked, 1, or its region's number from 2."""
    names: list[str]
    whole: NDArray[Any]
    """Each zone's pixels."""
    pixels: NDArray[Any]
    """Likewise in each cell."""

    def valid(self, totals: Tally | Measurement) -> list[float]:
        """The valid area of each zone from 1."""
        named = [totals.regions.get(name, Region()).valid_area_px for name in self.names]
        return [totals.valid_area_px - sum(named), *named]

    def rectangle(self, index: int) -> str:
        """One of `_in_rectangles` as a mask is typed, with the border that it touches."""
        down, across = (
            np.array([0, *edges[1:-1], size])[_pairs(len(edges))].T
            for edges, size in zip((self.ys, self.xs), self.zones.shape, strict=True)
        )
        (top, bottom), (left, right) = down[index // len(across)], across[index % len(across)]
        return f"{left},{top},{right - left},{bottom - top}"


@lru_cache(4)  # a live run is read again every second
def _grid(layout: bytes) -> _Grid:
    shape, mask, regions = msgspec.json.decode(layout, type=_Layout)
    zones = np.ones(shape, np.uint8)
    for zone, rectangles in *enumerate(regions.values(), 2), (0, mask):
        for x, y, width, height in rectangles:
            zones[y : y + height, x : x + width] = zone
    side = max(math.sqrt(zones.size / _CELLS), _BORDER)
    ys, xs = (
        np.linspace(_BORDER, max(size - _BORDER, _BORDER), math.ceil(size / side) + 1).astype(int)
        for size in shape
    )

    def census(part: NDArray[np.uint8]) -> NDArray[Any]:
        return np.bincount(part.ravel(), minlength=len(regions) + 2)

    cells = [[*map(census, np.hsplit(row, xs)[1:-1])] for row in np.vsplit(zones, ys)[1:-1]]
    return _Grid(ys, xs, zones, [*regions], census(zones), np.moveaxis(np.array(cells), 2, 0))


def _patch(grid: _Grid, zone: int, counts: NDArray[Any], valid: float) -> str:
    # Only the amount of overexposed, unlit and covered area is known, so each rectangle is given
    # the benefit of holding all of it.
    total, unseen = int(counts.sum()), max(grid.whole[zone] - valid, 0)
    if total < _FEWEST or (area := grid.pixels[zone].sum() - unseen) <= 0:
        return ""
    shares, within = (_in_rectangles(grid.pixels[zone]) - unseen) / area, _in_rectangles(counts)
    sparse = _SPARSE * shares / (1 - (1 - _SPARSE) * shares)
    tried = np.flatnonzero((shares >= _SMALLEST) & (shares <= _LARGEST) & (within < total * sparse))
    shares, within, sparse = shares[tried], within[tried], sparse[tried]
    evidence = _evidence(within, total, shares) * (_evidence(within, total, sparse) > _BARE)
    if evidence.max(initial=0) < _UNEVEN:
        return ""
    best = evidence.argmax()
    share, landed = shares[best], within[best] / total
    rest = "the area outside the regions" if grid.names else "the valid area"
    where = rest if zone == 1 else repr(grid.names[zone - 2])
    return (
        f"bare patch: {100 * share:.0f} % of {where} has {100 * landed:.0f} % of its landings, so "
        f"the rate beside it is {(1 - landed) / (1 - share):.2f} times as high as that given. If a "
        f"bubble or restless noise lies at {grid.rectangle(int(tried[best]))}, mask it"
    )


@lru_cache
def _pairs(count: int) -> NDArray[Any]:
    return np.array(np.triu_indices(count, 1))


def _in_rectangles(cells: NDArray[Any]) -> NDArray[Any]:
    """The sum in every rectangle of whole cells."""
    for _ in "yx":
        sums = np.concatenate([0 * cells[:1], cells.cumsum(0)])
        first, last = _pairs(len(sums))
        cells = (sums[last] - sums[first]).T
    return cells.ravel()


def _evidence(count: NDArray[Any], total: int, share: NDArray[Any]) -> NDArray[Any]:
    """The logarithm of the likelihood ratio against each landing having that chance to be there."""
    parts = (count, share), (total - count, 1 - share)
    return np.sum([n * np.log(np.maximum(n, 1) / (total * p)) for n, p in parts], axis=0)
