"""Binning and summing on the padded planes of floats that detection works with."""

import math

from ..graph import LANES, Kernel, Stage, source_beside


def bin2(frames: Stage, black: float = 0) -> Stage:
    """The mean of each 2×2 pixels less `black`, with columns of zeros that fill the last vector."""
    rows, columns = frames.shape
    shape = rows // 2, math.ceil(columns // 2 / LANES) * LANES
    source = source_beside(__file__, "bin2")
    return Kernel("bin2", source, {"frames": frames}, shape, scalars={"black": black}, halo=1)


def total(records: Stage) -> Stage:
    """Adds up records of 16 floats, always in the same order."""
    source = source_beside(__file__, "total")
    return Kernel(f"total {records.name}", source, {"parts": records}, (16,), team=True, halo=None)
