"""Each frame's brightness, and how the image moved since the frame before."""

import math
from collections.abc import Mapping

from ..graph import LANES, Kernel, Stage, Tap, source_beside
from .planes import total

_TILE_ROWS = 16


def brightness(bins: Stage, columns: int, black: float = 0) -> Stage:
    """The mean of binned frames, `columns` wide, and which full scales they exceed with `black`."""
    return _tiled("brightness", bins, {"bins": bins}, {"columns": columns, "black": black})


def motion(bins: Stage, levels: Stage, columns: int, quantum: float) -> Stage:
    """The sums from which a shift follows. `quantum` is the step between pixel values."""
    inputs = {"bins": bins.past(1), "levels": levels.past(1)}
    return _tiled("motion", bins, inputs, {"columns": columns, "quantum": quantum})


def _tiled(
    name: str, bins: Stage, inputs: Mapping[str, Stage | Tap], scalars: dict[str, float]
) -> Stage:
    grid = bins.shape[1] // LANES, math.ceil(bins.shape[0] / _TILE_ROWS)
    source = source_beside(__file__, name)
    shape, defines = (math.prod(grid), 16), {"ROWS": _TILE_ROWS}
    return total(Kernel(name, source, inputs, shape, grid=grid, defines=defines, scalars=scalars))
