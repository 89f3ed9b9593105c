"""Whether the sample changes, and how fast, from frames taken with the stage at rest."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import trio
from numpy.typing import NDArray

from ....acquisition import Batch
from ....devices import Camera, StateError
from ...recording import Eye
from ...scans.alignment import DARK
from .station import in_thread

Images = NDArray[np.float32]

_SIDE = 256
"""Frames are binned until none of their sides is longer."""
_BLUR, _MARGIN = 1.5, 4
_REFERENCE = 16
_SIGMAS = 7
_EARLY, _LATER = 48, 128
"""For a speed, so many frames in a row are kept, and about so many more from all the time."""


class Softener:
    """Makes frames small and smooth, with even noise, and free of the beam's flicker."""

    def __init__(self, camera: Camera) -> None:
        self.binning = min(math.ceil(max(camera.shape) / _SIDE), 64, min(camera.shape) // 16) or 1
        self._camera = camera

    async def prepare(self) -> None:
        def compile() -> None:
            from ....processing import Graph, bin, frames, gaussian, maximum, sqrt

            light = maximum(bin(frames - camera.black_level, self.binning), 0)
            self._graph = Graph(soft=gaussian(sqrt(light), sigma=_BLUR))
            self._graph(np.zeros((2, *camera.shape), camera.dtype))

        await (camera := self._camera).prepare()
        await in_thread(compile)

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
    images, total = dict[int, Images](), max(seconds / eye.period, 8)
    stride = 1 << max(math.ceil(math.log2(total / _LATER)), 0)
    async with eye.looking() as look:
        first = last = (await look.take(1)).infos[0]
        while last.number - first.number < total or len(images) < 8:
            batch = await look.take(_REFERENCE)
            last, after = batch.infos[-1], [info.number - first.number for info in batch.infos]
            if kept := [i for i, n in enumerate(after) if n < _EARLY or n % stride == 0]:
                softened = await soften(batch.only(kept))
                images.update(zip((after[i] for i in kept), softened, strict=True))
    rate = (last.number - first.number) / (last.time - first.time)
    return soften.binning * rate * await in_thread(shift_a_frame, images)


def shift_a_frame(images: Mapping[int, Images]) -> float:
    """In pixels, from the least spacing of frames at which the shift is over half a pixel.

    Of three frames, the second difference is the shift times the gradient of the first difference.
    So whatever stands still drops out, even where it lies over what moves.
    """
    shift, lag, noise = 0.0, 1, None
    while starts := [n for n in images if n + lag in images and n + 2 * lag in images]:
        shifts: list[float] = []
        for start in starts[:: math.ceil(len(starts) / 7)]:
            early, middle, late = (images[start + n * lag] for n in range(3))
            bend, slopes = early - 2 * middle + late, np.stack(np.gradient((late - early) / 2))
            noise = noise or [1.48 * np.median(abs(each)) for each in (bend, slopes)]
            moving = np.hypot(*slopes) > _SIGMAS * noise[1]
            steepest = np.linalg.eigvalsh(slopes[:, moving] @ slopes[:, moving].T)[-1]
            bent = np.sum(bend[moving] ** 2 - noise[0] ** 2)
            shifts.append(math.sqrt(max(bent, 0) / steepest) if moving.sum() > 4 else 0)
        shift = float(np.median(shifts)) / lag
        if shift * lag > 0.5:
            return math.inf if shift > 3 else shift
        lag *= 2
    return shift
