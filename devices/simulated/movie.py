"""A simulated recording with its truth, made without devices or a clock."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ..core.errors import StrettoError
from .artefacts import Artefacts
from .patterns import Shape
from .scene import LASTS, Particle, Scene


class SimulatedMovie:
    """Yields 12-bit frames one at a time, the same ones each time that it is iterated.

    `truth` lists the landings. None is within 100 frames of an end or 50 frames of an upset.
    """

    def __init__(
        self,
        frames: int = 1000,
        *,
        landings: int = 100,
        shape: Shape = (167, 706),
        artefacts: Artefacts | None = None,
        light: float = 1.0,
        seed: int = 0,
    ) -> None:
        self.shape, self._frames, self._light, self._seed = shape, frames, light, seed
        self._look = look = artefacts or Artefacts()
        quiet = np.zeros(frames, bool)
        quiet[100:-100] = True
        for kind, first in look.upsets():
            quiet[max(first - 50, 0) : first + LASTS[kind] + 50] = False
        if landings and not quiet.any():
            raise StrettoError(
                f"A movie of {frames} frames has no room for landings, which keep 100 frames from "
                "its ends and 50 from its upsets. Make it longer."
            )
        chosen = np.random.default_rng(seed).choice(np.flatnonzero(quiet), landings)
        self._landing_frames: list[int] = sorted(chosen.tolist())
        _, self.truth = self._stage()

    def __len__(self) -> int:
        return self._frames

    def __iter__(self) -> Iterator[NDArray[np.uint16]]:
        scene, _ = self._stage()
        for number in range(self._frames):
            frame = np.empty(self.shape, np.uint16)
            scene.expose(frame, number, self._light)
            yield frame

    def _stage(self) -> tuple[Scene, list[Particle]]:
        scene = Scene(self.shape, self._look, self._seed)
        return scene, [scene.land(frame) for frame in self._landing_frames]
