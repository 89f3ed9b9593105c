"""A 12-bit sensor: shot noise, clipping, dead pixels and the status line."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .artefacts import Artefacts
from .patterns import Image, Region, Shape

FULL_SCALE = 4095
WELL_LIT = 0.9 * FULL_SCALE
CEILING = 4 * FULL_SCALE
READ_NOISE = 1.5
EVERYWHERE = (slice(None), slice(None))

# Drawing fresh noise takes ten times as long as all the rest, so each frame reads a stretch of one
# pool from a random start. Two frames look alike to a spatial filter only if they start within its
# reach of each other: of the 5,000 pairs in 100 frames, about one does.
STARTS = 1 << 22
# The noise is computed in 16-bit fixed point, which moves half the memory that floats would.
POOL_BITS = 3
POOL_REACH = 6 << POOL_BITS


class Sensor:
    """Turns light into counts. A light of 1 gives 90 % of full scale."""

    def __init__(self, shape: Shape, look: Artefacts, rng: np.random.Generator) -> None:
        self._look, self._rng = look, rng
        self._mean = np.zeros(shape, np.float32)
        self._spread, self._noise = np.zeros((2, *shape), np.int16)
        self._bits = int(math.log2(2**15 / POOL_REACH / (self._variance(CEILING) ** 0.5 + 1)))
        half = rng.standard_normal((STARTS + self._mean.size) // 2 + 1, np.float32)
        half = np.rint(half * 2**POOL_BITS).clip(-POOL_REACH, POOL_REACH).astype(np.int16)
        self._pool = np.concatenate([half, -half])
        self._dead = rng.integers(0, self._mean.size, look.dead_pixels)
        self._status = rng.integers(0, FULL_SCALE + 1, (61, shape[1]), np.int16)

    def noise(self, light: float) -> float:
        """Returns one frame's noise in a pixel with this light, as a fraction of its signal."""
        return self._variance(light * WELL_LIT) ** 0.5 / (light * WELL_LIT)

    def illuminate(self, light: Image, region: Region = EVERYWHERE) -> None:
        """Sets the light that falls on `region` from now on."""
        mean = np.clip(light * WELL_LIT, 0, CEILING, out=self._mean[region])
        self._spread[region] = np.sqrt(self._variance(mean)) * 2**self._bits + 0.5
        mean += 1  # `read` rounds down twice

    def read(self, out: NDArray[Any], frame: int, gain: float) -> None:
        """Fills `out`. `gain` must be near 1, since it scales the light but not its noise."""
        noise, counts = self._noise, out.view(np.int16)
        start = self._rng.integers(STARTS)
        np.multiply(self._pool[start : start + out.size].reshape(out.shape), self._spread, noise)
        noise >>= POOL_BITS + self._bits
        np.multiply(self._mean, gain, counts, casting="unsafe")
        counts += noise
        if self._look.black:
            counts += self._look.black
        counts.clip(np.int16(0), np.int16(FULL_SCALE), counts)
        counts.put(self._dead, 0)
        if self._look.status_line:
            counts[-1] = self._status[frame % len(self._status)]

    def _variance(self, counts: Any) -> Any:
        return counts * (FULL_SCALE / self._look.full_well) + READ_NOISE**2
