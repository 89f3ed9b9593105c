"""Whether the sample changes, and how fast, from frames taken with the stage at rest."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import trio
from numpy.typing import NDArray

from ....acquisition import Batch
from ....devices import Camera, StateError
from ...recording import Eye
from ...scans.alignment import DARK
from .station import in_thread

if TYPE_CHECKING:
    from ....processing import Graph

Images = NDArray[np.float32]

_SIDE = 256
"""Frames are binned until none of their sides is longer."""
_BLUR, _MARGIN = 2, 4
_REFERENCE = 16
_SIGMAS = 7
_CLEAR = 6
"""Times its noise's power, from which a second difference tells a shift."""
_EARLY, _LATER = 48, 128
"""For a speed, so many frames in a row are kept, and about so many more from all the time."""


class Softener:
    """Makes frames small and smooth, with even noise, and free of the beam's flicker."""

    def __init__(self, camera: Camera) -> None:
        self.binning = min(math.ceil(max(camera.shape) / _SIDE), 64, min(camera.shape) // 16) or 1
        self._camera = camera

    async def prepare(self) -> None:
        def compile() -> "Graph":
            from ....processing import Graph, bin, frames, gaussian, maximum, sqrt

            light = maximum(bin(frames - camera.black_level, self.binning), 0)
            graph = Graph(soft=gaussian(sqrt(light), sigma=_BLUR))
            graph(np.zeros((2, *camera.shape), camera.dtype))
            return graph

        await (camera := self._camera).prepare()
        self._graph = await in_thread(compile)

    async def __call__(self, batch: Batch) -> Images:
        def work() -> Images:
            soft = self._graph(batch.memory[list(batch.slots)])["soft"]
            inner = soft[:, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
            means = inner.mean((1, 2), keepdims=True)
            if means.min() ** 2 <= DARK * (self._camera.full_scale or 0):
                raise StateError("the image is dark; switch the source on, or raise the exposure")
            return inner / means

        return await trio.to_thread.run_sync(work)


class Lookout:
    """Learns the sample from its first frames, and then tells when some place differs."""

    def __init__(self, contrast: float) -> None:
        self._contrast = contrast
        self._first: list[Images] = []
        self._differed: Any = False

    def first_change(self, images: Images) -> int | None:
        """It takes two frames in a row, since a stray photon can flare in one."""
        for index, image in enumerate(images):
            if len(self._first) < _REFERENCE:
                self._first.append(image)
                if len(self._first) == _REFERENCE:
                    self._usual = np.mean(self._first, 0)
                    noise = np.median(np.std(self._first, 0, ddof=1))
                    # The images are square roots, which halves a relative change.
                    self._bound = np.maximum(_SIGMAS * noise, self._contrast / 2 * self._usual)
                continue
            differed, self._differed = self._differed, abs(image - self._usual) > self._bound
            if np.any(differed & self._differed):
                return index
        return None


async def await_change(eye: Eye, soften: Softener, lookout: Lookout) -> float:
    """Returns the time of the frame that shows it."""
    async with eye.looking() as look:
        while True:
            images = await soften(batch := await look.take(_REFERENCE))
            if (index := await trio.to_thread.run_sync(lookout.first_change, images)) is not None:
                return batch.infos[index].time


async def measure_speed(eye: Eye, soften: Softener, seconds: float) -> float:
    """Of what moves in the image, in pixels a second. It is infinite if frames cannot follow."""
    seen, total = dict[int, tuple[float, Images]](), max(seconds / eye.period, 8)
    stride = 1 << max(math.ceil(math.log2(total / _LATER)), 0)
    async with eye.looking() as look:
        first = (await look.take(1)).infos[0].number
        while len(seen) < 8 or max(seen) < total:
            batch = await look.take(_REFERENCE)
            after = [info.number - first for info in batch.infos]
            if kept := [i for i, n in enumerate(after) if n < _EARLY or n % stride == 0]:
                for index, image in zip(kept, await soften(batch.only(kept)), strict=True):
                    seen[after[index]] = batch.infos[index].time, image
    return soften.binning * await in_thread(speed_in, seen)


def speed_in(seen: Mapping[int, tuple[float, Images]]) -> float:
    """From frames' times and images by number, at the least spacing that shows half a pixel.

    Of three frames, the second difference is the shift times the gradient of the first difference.
    So whatever stands still drops out, even where it lies over what moves.
    """
    speed, noise = 0.0, None
    for lag in (1 << n for n in range(max(seen).bit_length() - 1)):
        shifts, intervals, clearness = list[float](), list[float](), list[float]()
        starts = [n for n in seen if _evenly_timed(seen, n, lag)]
        for start in _spread(starts):
            (began, early), (_, middle), (ended, late) = (seen[start + n * lag] for n in range(3))
            bend: Any = early - 2 * middle + late
            slopes: Any = np.array(np.gradient((late - early) / 2))
            noise = noise or [1.48 * np.median(abs(each)) for each in (bend, slopes)]
            moving = np.hypot(*slopes) > _SIGMAS * noise[1]
            steepest = np.linalg.eigvalsh(slopes[:, moving] @ slopes[:, moving].T)[-1]
            bent = np.sum(bend[moving] ** 2 - noise[0] ** 2)
            shifts.append(math.sqrt(max(bent, 0) / steepest) if moving.sum() > 4 else 0)
            clearness.append(bent / max(moving.sum() * noise[0] ** 2, 1e-30))
            intervals.append((ended - began) / 2)
        if shifts:
            speed = float(np.median(np.divide(shifts, intervals)))
            if (shift := np.median(shifts)) > 0.5 and np.median(clearness) > _CLEAR:
                return math.inf if lag == 1 and shift > 3 else speed
    return speed


def _evenly_timed(seen: Mapping[int, tuple[float, Images]], start: int, lag: int) -> bool:
    first, middle, last = (seen.get(start + n * lag, (math.nan,))[0] for n in range(3))
    return abs(first - 2 * middle + last) < 0.05 * (last - first)


def _spread(numbers: list[int]) -> set[int]:
    """A few from all over their range."""
    places: list[float] = np.linspace(numbers[0], numbers[-1], 9).tolist() if numbers else []
    return {min(numbers, key=lambda number: abs(number - place)) for place in places}
