"""Each frame's brightness, and how the image moved since the frame before."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..graph import LANES, Kernel, Stage, Tap, source_beside
from .planes import total

_TILE_ROWS = 16


class Steadiness(NamedTuple):
    """One value for each frame."""

    level: NDArray[np.float64]
    """Mean brightness, in counts."""
    shift: NDArray[np.float64]
    """How far the image moved, in pixels. Marks that are fixed to the sensor make it read low."""
    significance: NDArray[np.float64]
    """That move, in standard deviations of what pixel noise would give."""
    unrest: NDArray[np.float64]
    """The typical squared change of a bin, brightness aside. Zero if none changed at all."""


def brightness(bins: Stage, columns: int, black: float = 0) -> Stage:
    """The mean of binned frames, `columns` wide, and which full scales they exceed with `black`."""
    return _tiled("brightness", bins, {"bins": bins}, {"columns": columns, "black": black})


def motion(bins: Stage, levels: Stage, columns: int, quantum: float) -> Stage:
    """The sums that `steadiness` turns into a shift. `quantum` is the step between pixel values."""
    inputs = {"bins": bins.past(1), "levels": levels.past(1)}
    return _tiled("motion", bins, inputs, {"columns": columns, "quantum": quantum})


def steadiness(motions: NDArray[np.float32]) -> Steadiness:
    """Interprets the items of `motion`."""
    sums = motions[:, :8].astype(np.float64)
    along, texture, count = sums[:, 0:2], sums[:, 2:4] + 1e-9, sums[:, 5]
    # Noise looks like texture too, by an eighth of the variance that the tiles were divided by.
    true_texture = np.maximum(texture - sums[:, 6:7] / 8, 0.02 * texture)
    return Steadiness(
        level=sums[:, 7],
        shift=2 * np.hypot(*(along / true_texture).T),
        significance=np.hypot(*(along / np.sqrt(texture)).T),
        unrest=np.exp(sums[:, 4] / count) * (sums[:, 6] > 0),
    )


def _tiled(
    name: str, bins: Stage, inputs: Mapping[str, Stage | Tap], scalars: dict[str, float]
) -> Stage:
    grid = bins.shape[1] // LANES, math.ceil(bins.shape[0] / _TILE_ROWS)
    source = source_beside(__file__, name)
    shape, defines = (math.prod(grid), 16), {"ROWS": _TILE_ROWS}
    return total(Kernel(name, source, inputs, shape, grid=grid, defines=defines, scalars=scalars))
