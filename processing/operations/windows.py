"""Sums and extremes over rectangles, at a cost that grows only with the root of their sides."""

import math
from typing import Any

import numpy as np

from ..compiler import kernel
from ..graph import Stage
from .checks import Size, plane, sides

LARGEST_WINDOW = 1025
_LONGEST_DIRECT = 25
Offsets = list[tuple[int, int]]


def span(side: int) -> range:
    """The offsets along a window's side, placed as SciPy places them."""
    return range(-(side // 2), side - side // 2)


@kernel
def summand(pixel: Any) -> Any:
    """A camera's integers add up exactly, and sooner than they convert."""
    return np.int32(pixel) if pixel.dtype.itemsize < 4 else np.float32(pixel)


@kernel
def total(parts: list[Any]) -> Any:
    """In a few chains, which a processor works on side by side."""
    chains = [sum(parts[n + 4 :: 4], parts[n]) for n in range(min(4, len(parts)))]
    return sum(chains[1:], chains[0])


@kernel
def fold(join: Any, image: Any, offsets: Offsets, runs: Any = None, starts: Any = ()) -> Any:
    return join([image[offset] for offset in offsets] + [runs[start] for start in starts])


def over_rectangle(
    image: Stage, join: Any, size: Size, name: str, border: str, sign: int = 1
) -> Stage:
    """Joins a list of pixels, in any grouping. A `sign` of -1 turns an even window round."""
    plane(image)
    for (dy, dx), side in zip(
        ((sign, 0), (0, sign)), sides("size", size, LARGEST_WINDOW), strict=True
    ):
        singles, runs, centres = span(side), None, range(0)
        # Only at these borders do the runs continue as the image does.
        if side > _LONGEST_DIRECT and border in ("reflect", "mirror", "wrap"):
            run = math.isqrt(side) | 1
            runs = fold.stage(
                join, image, [(dy * n, dx * n) for n in span(run)], name=name, border=border
            )
            covered = side - side % run
            singles, centres = singles[covered:], singles[run // 2 : covered : run]
        offsets, starts = ([(dy * n, dx * n) for n in each] for each in (singles, centres))
        image = fold.stage(join, image, offsets, runs, starts, name=name, border=border)
    return image
