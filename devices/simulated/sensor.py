"""A 12-bit sensor: shot noise, clipping, dead pixels and the status line."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .artefacts import Artefacts
from .patterns import Image, Region, Shape

FULL_SCALE = 4095
WELL_LIT = 0.9 * FULL_SCALE
READ_NOISE = 1.5
EVERYWHERE = (slice(None), slice(None))

# Drawing fresh noise takes ten times as long as all the rest, so each frame reads a stretch of one
# pool, from a random start and with a random sign. Two frames look alike to a spatial filter only
# if they start within its reach of each other: of the 5,000 pairs in 100 frames, about one does.
STARTS = 1 << 21


class Sensor:
    """Turns light into counts. A light of 1 gives 90 % of full scale."""

    def __init__(self, shape: Shape, look: Artefacts, rng: np.random.Generator) -> None:
        self._look, self._rng = look, rng
        self._mean, self._spread, self._work = (np.zeros(shape, np.float32) for _ in range(3))
        self._counts = np.empty(shape, np.int16)
        self._pool = rng.standard_normal(STARTS + self._mean.size, np.float32)
        self._dead = tuple(rng.integers(0, size, look.dead_pixels) for size in shape)
        self._status = rng.integers(0, FULL_SCALE + 1, (61, shape[1]), np.int16)

    def noise(self, light: float) -> float:
        """Returns one frame's noise in a pixel with this light, as a fraction of its signal."""
        counts = light * WELL_LIT
        return (counts * FULL_SCALE / self._look.full_well + READ_NOISE**2) ** 0.5 / counts

    def illuminate(self, light: Image, region: Region = EVERYWHERE) -> None:
        """Sets the light that falls on `region` from now on."""
        # The ceiling keeps a pixel saturated, and its counts within 16 bits.
        mean = np.clip(light * WELL_LIT, 0, 4 * FULL_SCALE, out=self._mean[region])
        np.sqrt(mean * (FULL_SCALE / self._look.full_well) + READ_NOISE**2, self._spread[region])

    def read(self, out: NDArray[Any], frame: int, gain: float) -> None:
        """Fills `out`. `gain` must be near 1, since it scales the noise as it does the light."""
        work, counts = self._work, self._counts
        start, sign = divmod(int(self._rng.integers(2 * STARTS)), 2)
        np.multiply(self._pool[start : start + work.size].reshape(work.shape), self._spread, work)
        (np.add if sign else np.subtract)(self._mean, work, work)
        work *= gain
        np.rint(work, counts, casting="unsafe")
        if self._look.black:
            counts += self._look.black
        counts[self._dead] = 0
        if self._look.status_line:
            counts[-1] = self._status[frame % len(self._status)]
        counts.clip(np.int16(0), np.int16(FULL_SCALE), out.view(np.int16))
