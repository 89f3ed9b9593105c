"""One slice, made again and again in a thread while its projections arrive."""

import contextlib
import math
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import trio

from ....acquisition import Batch
from ....devices import StrettoError
from .references import Image, References
from .station import in_thread

if TYPE_CHECKING:
    from numpy.typing import NDArray

_FEWEST = 3
_REST = 0.1
"""The least seconds between previews. They also leave the device idle two thirds of the time."""


class Slicer:
    """`centre` serves until the scan shows its own. `scale` turns attenuation per pixel into mm."""

    def __init__(
        self,
        references: References,
        row: int,
        centre: float,
        scale: float,
        publish: Callable[[Image], None],
    ) -> None:
        self.centre, self.angles = centre, list[float]()
        self._row, self._scale, self._publish = slice(row, row + 1), scale, publish
        self._references = references
        self._raw: list[NDArray[np.generic]] = []
        self._sinogram, self._done = np.empty((0, 0), np.float32), 0
        self._turn = trio.Lock()
        self._cost = 0.0

    async def prepare(self, width: int, dtype: "np.dtype[np.generic]", expected: int) -> None:
        """Compiles and imports all that it needs, which must not happen during the scan."""

        def rehearse() -> None:
            self._correct = self._references.correction(self._row)
            self._correct(np.zeros((2, 1, width), dtype))
            self._sinogram = np.ones((expected + 64, width), np.float32)
            angles = np.linspace(0, 180, 64, endpoint=False).tolist()
            self._find_centre(angles)
            self._slice(angles)

        self._expected = expected
        await in_thread(rehearse)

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
        from ....processing import Graph, frames, reconstruct

        graph = Graph(out=reconstruct(frames, np.array(angles), self.centre) * self._scale)
        return graph(self._sinogram[: len(angles)])["out"]
