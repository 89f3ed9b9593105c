"""One slice, made again and again in a thread while its projections arrive."""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import trio

from ....acquisition import Batch
from ....devices import Camera, StrettoError
from .references import Image, References, correction
from .station import in_thread

if TYPE_CHECKING:
    from numpy.typing import NDArray

_FEWEST = 3
_REST = 0.1
"""The least seconds between previews. They also leave the device idle two thirds of the time."""


@functools.cache
def warm_up(width: int, dtype: "np.dtype[np.generic]") -> None:
    """Imports and compiles, either of which would hold up the rig's loop during a scan."""
    from ....processing import find_centre
    from ....processing.tomography.live import LiveSlice

    ones, angles = np.ones((1, width), np.float32), np.linspace(0, 180, width, endpoint=False)
    correction(ones, 0 * ones)(np.ones((2, 1, width), dtype))
    LiveSlice(width, 2.0)(sinogram := ones.repeat(width, 0), angles, width / 2)
    with contextlib.suppress(StrettoError):
        find_centre(sinogram, angles)


class Slicer:
    """`centre` serves until the scan shows its own. `expected` is about how many will come."""

    def __init__(
        self,
        camera: Camera,
        references: References,
        row: int,
        centre: float,
        expected: int,
        publish: Callable[[Image], None],
    ) -> None:
        from ....processing.tomography.live import LiveSlice

        self.centre, self.angles = centre, list[float]()
        self._row, self._expected, self._publish = slice(row, row + 1), expected, publish
        self._correct = references.correction(self._row)
        capacity = expected + expected // 16 + 8  # for those taken as the stage starts and stops
        self._reconstruct = LiveSlice(capacity, 1000 / (camera.pixel_size or (1000,))[0])
        self._raw: list[NDArray[np.generic]] = []
        self._sinogram, self._done = np.zeros((capacity, camera.shape[1]), np.float32), 0
        self._turn = trio.Lock()
        self._cost = 0.0

    def add(self, batch: Batch, degrees: Sequence[float]) -> None:
        self._raw.append(batch.memory[list(batch.slots), self._row])
        self.angles += degrees

    async def follow(self, complete: trio.Event) -> None:
        """Makes previews, and then the final slice. None is begun that would keep that waiting."""
        seen, then = 0, trio.current_time()
        while True:
            with trio.move_on_after(max(_REST, 2 * self._cost)):
                await complete.wait()
            if complete.is_set():
                break
            count, now = len(self.angles), trio.current_time()
            left = (self._expected - count) * (now - then) / max(count - seen, 1)
            if count > max(seen, _FEWEST) and left > 2 * self._cost:
                seen, then = count, now
                await self._make(final=False)
        await self._make(final=True)

    async def change_since(self, count: int) -> float:
        """The share of its root mean square by which the later projections changed the slice."""
        after = await self._make(final=True)
        async with self._turn:
            before = await in_thread(self._slice, self.angles[:count])
        if before.shape != after.shape:
            return math.inf
        return await in_thread(
            lambda: float(np.linalg.norm(after - before) / np.linalg.norm(after))
        )

    async def _make(self, final: bool) -> Image:
        def work(raw: "list[NDArray[np.generic]]", angles: list[float]) -> Image:
            began = time.perf_counter()
            if len(angles) > len(self._sinogram):
                self._sinogram = np.resize(
                    self._sinogram, (2 * len(angles), self._sinogram.shape[1])
                )
            if raw:
                integrals = self._correct(np.concatenate(raw))["integrals"]
                self._sinogram[self._done : len(angles)], self._done = integrals[:, 0], len(angles)
            if final:
                self._find_centre(angles)
            image = self._slice(angles)
            self._cost = time.perf_counter() - began
            return image

        async with self._turn:
            raw, self._raw = self._raw, []
            image = await in_thread(work, raw, self.angles.copy())
        self._publish(image)
        return image

    def _find_centre(self, angles: list[float]) -> None:
        from ....processing import find_centre

        with contextlib.suppress(StrettoError):  # this row may pass above the sample
            found = find_centre(self._sinogram[: len(angles)], angles)
            self.centre = found if 0 <= found <= self._sinogram.shape[1] - 1 else self.centre

    def _slice(self, angles: list[float]) -> Image:
        return self._reconstruct(self._sinogram[: len(angles)], angles, self.centre)
