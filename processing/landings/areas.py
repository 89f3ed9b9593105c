"""The mask and the named regions: as users give them, and as pixels."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from ...acquisition import StrettoError
from .settings import Area, DetectorSettings

MASKED = 255
_MOST_RECTANGLES = 100_000

Part = str | Path | Sequence[int]
"""A rectangle, as x, y, width and height or their text, or an image whose pixels are 0 outside."""
Parts = Part | Sequence[Part]


def with_areas(
    settings: DetectorSettings,
    shape: tuple[int, ...],
    mask: Parts | None = None,
    regions: Mapping[str, Parts] | None = None,
) -> DetectorSettings:
    """The settings with this mask and these regions, checked against frames of that shape."""
    settings = msgspec.structs.replace(
        settings,
        mask=settings.mask if mask is None else _area(mask, shape),
        regions=settings.regions
        if regions is None
        else {name: _area(parts, shape) for name, parts in regions.items()},
    )
    Zones(shape, settings)
    return settings


def _area(parts: Parts, shape: tuple[int, ...]) -> Area:
    alone = not isinstance(parts, list | tuple) or any(isinstance(p, int | float) for p in parts)
    listed: Sequence[Part] = [parts] if alone else parts  # pyright: ignore[reportAssignmentType]
    return tuple(rectangle for part in listed for rectangle in _rectangles(part, shape))


def _rectangles(part: Part, shape: tuple[int, ...]) -> Area:
    if isinstance(part, Path) or (isinstance(part, str) and re.search(r"[^-+\d\s,.;]", part)):
        return _of_image(Path(part), shape)
    text = ",".join(map(str, part)) if isinstance(part, list | tuple) else str(part)
    if not (found := re.fullmatch(",".join([r"\s*(\d{1,9})\s*"] * 4), text)):
        raise StrettoError(
            f"A rectangle is x, y, width and height in whole pixels, not {text:.60}."
        )
    x, y, width, height = map(int, found.groups())
    return ((x, y, width, height),)


def _of_image(path: Path, shape: tuple[int, ...]) -> Area:
    from ...acquisition.sources import open_movie

    with open_movie(path) as movie:
        if len(movie) != 1 or movie.shape != shape:
            raise StrettoError(
                f"{path} must be one image of {shape[1]}×{shape[0]}, as the frames are, "
                f"not {len(movie)} of {movie.shape[1]}×{movie.shape[0]}."
            )
        batch = next(iter(movie.batches()))
        marked = batch.memory[batch.slots[0]] != 0
    if not marked.any():
        raise StrettoError(f"{path} marks nothing: all its pixels are 0.")
    rows, edges = np.nonzero(np.diff(marked, prepend=False, append=False))
    if len(rows) > 2 * _MOST_RECTANGLES:
        raise StrettoError(f"{path} is too ragged to mark an area. Pixels outside it must be 0.")
    heights: dict[tuple[int, int, int], int] = {}
    tops: dict[tuple[int, int, int], int] = {}  # Of the rectangles that reach down to a row.
    for y, (left, right) in zip(rows[::2].tolist(), edges.reshape(-1, 2).tolist(), strict=True):
        top = tops[left, right, y] = tops.pop((left, right, y - 1), y)
        heights[left, top, right - left] = y - top + 1
    return tuple((*start, height) for start, height in heights.items())


class Zones:
    """Gives each pixel 0, `MASKED`, or the number of its region from 1."""

    def __init__(self, shape: tuple[int, ...], settings: DetectorSettings) -> None:
        self.names = list(settings.regions)
        self._pixels = np.zeros(shape, np.uint8)
        self._plain = not (settings.mask or self.names)
        for zone, (name, rectangles) in enumerate(settings.regions.items(), 1):
            for part in self._parts(f"region {name!r}", rectangles):
                if (other := int(part[part != zone].max(initial=0))) > 0:
                    raise StrettoError(
                        f"The regions {self.names[other - 1]!r} and {name!r} overlap, "
                        "so a landing there would count twice."
                    )
                part[:] = zone
        for part in self._parts("mask", settings.mask):
            part[:] = MASKED
        rows, columns = shape[0] // 2, shape[1] // 2
        self._bins = self._pixels[: 2 * rows, : 2 * columns].reshape(rows, 2, columns, 2)
        self._bins = self._bins[:, 0, :, 0] if self._plain else self._bins.max((1, 3))
        # The outermost rows have no bins, but a landing there still shows in the next ones.
        self.bin_area = math.prod(shape) / ((rows - 2) * columns)
        self._region_bins: list[float] = []
        if not self._plain:
            pixels, bins = (
                np.bincount(zones.ravel(), minlength=MASKED + 1).tolist()
                for zones in (self._pixels, self._bins[1:-1])
            )
            for zone, name in enumerate(self.names, 1):
                if not bins[zone]:
                    raise StrettoError(f"The region {name!r} is masked, or too thin to count in.")
                self._region_bins.append(pixels[zone] / bins[zone])
            if not sum(bins[:MASKED]):
                raise StrettoError("The mask covers the whole frame. It marks what is left out.")
            self.bin_area = sum(pixels[:MASKED]) / sum(bins[:MASKED])

    def binned(self, shape: tuple[int, ...]) -> NDArray[np.uint8]:
        return np.pad(self._bins, ((0, 0), (0, shape[1] - self._bins.shape[1])))

    def areas(self, bins: Sequence[int]) -> dict[str, float]:
        """Each region's pixels, given its usable bins."""
        counted = zip(self.names, bins, self._region_bins, strict=False)
        return {name: count * each for name, count, each in counted}

    def masks(self, x: float, y: float) -> bool:
        return not self._plain and self._pixels[round(y), round(x)] == MASKED

    def region(self, x: float, y: float) -> str:
        zone = 0 if self._plain else self._pixels[round(y), round(x)]
        return self.names[zone - 1] if 0 < zone < MASKED else ""

    def _parts(self, what: str, rectangles: Area) -> list[NDArray[np.uint8]]:
        rows, columns = self._pixels.shape
        for x, y, width, height in rectangles:
            if not (0 <= x < x + width <= columns and 0 <= y < y + height <= rows):
                raise StrettoError(
                    f"The {what} has the rectangle x={x}, y={y}, width={width}, height={height}, "
                    f"which is empty or not within frames of {columns}×{rows}."
                )
        return [self._pixels[y : y + height, x : x + width] for x, y, width, height in rectangles]
