"""Binning, blurring and summing on the padded planes of floats that detection works with."""

import math

import numpy as np
from numpy.typing import NDArray

from ...acquisition import StrettoError
from ..graph import LANES, Kernel, Stage, source_beside


def bin2(frames: Stage, black: float = 0) -> Stage:
    """The mean of each 2×2 pixels less `black`, with columns of zeros that fill the last vector."""
    rows, columns = frames.shape
    shape = rows // 2, math.ceil(columns // 2 / LANES) * LANES
    source = source_beside(__file__, "bin2")
    return Kernel("bin2", source, {"frames": frames}, shape, scalars={"black": black}, halo=1)


def gaussian_taps(sigma: float) -> NDArray[np.float64]:
    """Weights that sum to 1 and reach 2.6 sigma."""
    radius = math.ceil(2.6 * sigma)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return taps / taps.sum()


def gaussian(image: Stage, sigma: float) -> Stage:
    """Blurs a plane of floats, taking all outside it as zero."""
    taps = gaussian_taps(sigma)
    radius = len(taps) // 2
    if radius > LANES or image.dtype != np.float32 or image.shape[-1] % LANES:
        raise StrettoError(
            f"Stage 'gaussian' takes floats, a multiple of {LANES} wide, and a sigma up to 3; "
            f"{image.name!r} gives {image.dtype} of shape {image.shape}, and sigma is {sigma}."
        )
    defines = {"RADIUS": radius, "TAPS": ", ".join(f"{tap:.8e}f" for tap in taps)}
    for axis in ("down", "across"):
        source = source_beside(__file__, f"blur_{axis}")
        image = Kernel(
            f"gaussian {axis}", source, {"image": image}, image.shape, defines=defines, halo=radius
        )
    return image


def total(records: Stage) -> Stage:
    """Adds up records of 16 floats, always in the same order."""
    source = source_beside(__file__, "total")
    return Kernel(f"total {records.name}", source, {"parts": records}, (16,), team=True, halo=None)
