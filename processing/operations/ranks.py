"""The median and morphology, which pick one pixel of a neighbourhood and so keep its type."""

# pyright: reportUnknownArgumentType=false

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...acquisition import StrettoError
from ..compiler import kernel
from ..graph import Stage, operation
from .checks import Size, plane, sides
from .levels import convert
from .windows import fold, over_rectangle, span

_LARGEST_SORTED, _LARGEST_MEDIAN, _LARGEST_FOOTPRINT = 81, 101, 51


@kernel
def _sorted_median(image: Any, rows: range, columns: range) -> Any:
    values = sorted([image[dy, dx] for dy in rows for dx in columns])
    return values[len(values) // 2]


@kernel
def _searched_median(image: Any, rows: range, columns: range, least: Any, most: Any) -> Any:
    """Halves the range of values that holds it. Sorting so many takes too long to compile."""
    low, high = least[0, 0], most[0, 0]
    while low < high:
        floats = image.dtype.kind == "f"
        guess = low / 2 + high / 2 if floats else (low >> 1) + (high >> 1)
        guess = guess if low <= guess < high else low
        count, below, above = np.uint16(0), low, high
        for dy in rows:
            row = [image[dy, dx] for dx in columns]
            count += sum(np.uint16(value <= guess) for value in row)
            if floats:  # Halving alone would take a round for each of their bits, and more.
                below = max(below, *[np.where(value <= guess, value, low) for value in row])
                above = min(above, *[np.where(value > guess, value, high) for value in row])
        if not floats:
            below, above = guess, guess + 1
        if count > len(rows) * len(columns) // 2:
            high = below
        else:
            low = above
    return low


@operation
def median(image: Stage, size: Size = 3, border: str = "reflect") -> Stage:
    """The middle value of a rectangle around each pixel; of an even number, the upper one."""
    rows, columns = sides("size", size, _LARGEST_MEDIAN)
    window = plane(image), span(rows), span(columns)
    if rows * columns <= _LARGEST_SORTED:
        return _sorted_median.stage(*window, name="median", border=border)
    if image.dtype.kind == "b":
        return median(convert(image, np.uint8), size, border) > 0
    ends = (over_rectangle(image, join, size, "median", border) for join in (np.min, np.max))
    return _searched_median.stage(*window, *ends, name="median", border=border)


def _morph(image: Stage, sign: int, size: Size, footprint: ArrayLike | None, border: str) -> Stage:
    """Erodes for a sign of 1. For -1 it dilates, with the footprint turned, so that they cancel."""
    join, name = (np.min, "erode") if sign > 0 else (np.max, "dilate")
    if footprint is None:
        return over_rectangle(image, join, size, name, border, sign)
    mask = np.asarray(footprint, bool)
    if mask.ndim != 2 or not mask.any() or max(mask.shape) > _LARGEST_FOOTPRINT:
        raise StrettoError(
            f"A footprint is rows of 0 and 1, with some 1, up to {_LARGEST_FOOTPRINT} on a side."
        )
    offsets = (sign * (np.argwhere(mask) - np.array(mask.shape) // 2)).tolist()
    return fold.stage(join, plane(image), [*map(tuple, offsets)], name=name, border=border)


@operation
def erode(
    image: Stage, size: Size = 3, footprint: ArrayLike | None = None, border: str = "reflect"
) -> Stage:
    """The least pixel of a rectangle, or of those that `footprint` marks."""
    return _morph(image, 1, size, footprint, border)


@operation
def dilate(
    image: Stage, size: Size = 3, footprint: ArrayLike | None = None, border: str = "reflect"
) -> Stage:
    """The greatest pixel of a rectangle, or of those that `footprint` marks."""
    return _morph(image, -1, size, footprint, border)


@operation
def opening(
    image: Stage, size: Size = 3, footprint: ArrayLike | None = None, border: str = "reflect"
) -> Stage:
    """Erodes and then dilates, which removes small bright things."""
    return dilate(erode(image, size, footprint, border), size, footprint, border)


@operation
def closing(
    image: Stage, size: Size = 3, footprint: ArrayLike | None = None, border: str = "reflect"
) -> Stage:
    """Dilates and then erodes, which fills small dark things."""
    return erode(dilate(image, size, footprint, border), size, footprint, border)
