"""Makes a frame smaller: a region of it, and the means of blocks of pixels."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...devices import LimitError

Region = Sequence[int] | None
"""x, y, width and height. None is the whole frame."""


def shrunk_shape(shape: Sequence[int], region: Region = None, binning: int = 1) -> tuple[int, int]:
    """The shape that `shrink` gives. It refuses what does not fit such frames."""
    rows, columns = shape
    match (0, 0, columns, rows) if region is None else region:
        case [x, y, width, height] as box if all(isinstance(n, Integral) for n in box):
            if not (0 <= x < x + width <= columns and 0 <= y < y + height <= rows):
                raise LimitError(f"the region {tuple(box)} is not within {columns}×{rows} pixels")
        case _:
            raise LimitError(f"a region is (x, y, width, height) in pixels, not {region!r:.80}")
    most = min(width, height)
    if not (isinstance(binning, Integral) and 1 <= binning <= most):
        raise LimitError(f"binning must be a whole number from 1 to {most}, not {binning!r:.80}")
    return height // binning, width // binning


def shrink(pixels: NDArray[Any], region: Region = None, binning: int = 1) -> NDArray[Any]:
    """A view of the region, or its blocks' rounded means. Pixels short of a block are left out."""
    if region is None and binning == 1:
        return pixels
    rows, columns = shrunk_shape(pixels.shape, region, binning)
    x, y = (0, 0) if region is None else region[:2]
    part = pixels[y : y + rows * binning, x : x + columns * binning]
    if binning == 1:
        return part
    whole, area = part.dtype.kind != "f", binning * binning
    wide = np.int32 if whole and part.itemsize <= 2 and area < 1 << 15 else np.float64
    # NumPy is slow to sum along a short last axis, so the columns are added one by one.
    strips = part.reshape(rows, binning, -1).sum(axis=1, dtype=wide)
    sums: Any = sum(strips[:, column::binning] for column in range(binning))
    return ((sums + area // 2) // area if whole else sums / area).astype(part.dtype)
