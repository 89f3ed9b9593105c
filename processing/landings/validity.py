"""Which blocks of frames are spoiled, and why: a function of their motion, light and settings."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...acquisition import FrameInfo
from ..statistics import Steadiness
from .settings import BLOCK, WINDOW

_SIGNIFICANT = 6.0  # A move must stand this far above pixel noise, and above the rig's own tremor.
_LEAST_SHIFT = 0.02  # Pixels. Less is fitted and removed.
_JUMP = 1.25  # Smaller jumps of brightness are divided out.
_UNREST = 1.55  # How much more than usual a frame may differ from the last, squared.
_STILL = 1e-7  # A squared change under this is none, however quiet the camera.
_DIM = 0.15  # Of the brightest that the light has been under these settings.
_DARK = 0.03  # Of full scale, where that is known.
_TREMOR_BLOCKS, _UNREST_BLOCKS = 128, 16

OPENING = WINDOW + 1
"""Blocks that are judged together at the start, to learn what is usual."""


class _Usual:
    """The lower quartile of a quantity over the latest blocks."""

    def __init__(self, blocks: int) -> None:
        self._blocks = blocks
        self._past: NDArray[np.float64] | None = None

    def after(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Takes a row of frames for each block, and gives a column."""
        medians = np.sort(values)[:, BLOCK // 2]
        if self._past is None:
            self._past = np.resize(medians[:OPENING], self._blocks - 1)
        known = np.concatenate([self._past, medians])
        self._past = known[len(medians) :]
        windows = np.ndarray((len(medians), self._blocks), known.dtype, known, 0, known.strides * 2)
        return np.sort(windows)[:, self._blocks // 4, None]


class Validity:
    """Judges blocks in order. How they are grouped into calls makes no difference."""

    def __init__(self, full_scale: float | None, pixels: int) -> None:
        self._dark = _DARK * (full_scale or 0)
        # The unrest of a small frame varies more by chance.
        self._unrest_limit = max(_UNREST, math.exp(24 / pixels**0.5))
        self._tremor, self._unrest = _Usual(_TREMOR_BLOCKS), _Usual(_UNREST_BLOCKS)
        self._last: FrameInfo | None = None
        self._last_level: float | None = None
        self._brightest = 0.0

    def judge(self, infos: Sequence[FrameInfo], frames: Steadiness) -> list[str]:
        """Each block's cause, or "" if it is clean. The first call takes `OPENING` or more."""
        earlier = np.concatenate([[self._last_level or frames.level[0]], frames.level[:-1]])
        self._last_level = frames.level[-1]
        level, shift, significance, unrest, earlier = (
            values.reshape(-1, BLOCK) for values in (*frames, earlier)
        )
        light = np.maximum(level, 1e-30)
        jumped = (level > _JUMP * earlier) | (earlier > _JUMP * level)
        # Saturated pixels and the black level do not follow a change of brightness, which makes
        # that look a little like motion and unrest.
        flicker = np.abs(level - earlier) / light
        tremor = np.maximum(self._tremor.after(significance), 1)  # About 1 on a quiet rig.
        moved = (significance > _SIGNIFICANT * tremor) & (shift > _LEAST_SHIFT + 2 * flicker)
        unrest = np.exp(unrest)
        usual = self._unrest.after(unrest * light) / light  # As shot noise follows the light.
        upset = unrest > self._unrest_limit * (usual + (flicker / 2) ** 2 + _STILL)

        signs: list[list[bool]] = (np.array([jumped, moved, upset]).sum(axis=2).T > 0).tolist()
        causes: list[str] = []
        for n, least in enumerate(level.min(axis=1).tolist()):
            cause = self._known_cause(infos[n * BLOCK : (n + 1) * BLOCK])
            if cause not in ("", "gap"):
                self._brightest = 0.0
            elif least <= max(self._dark, _DIM * self._brightest):
                cause = "darkness"
            elif least > self._brightest:
                self._brightest = least
            if not cause and True in signs[n]:
                cause = ("change of light", "vibration", "change of image")[signs[n].index(True)]
            causes.append(cause)
        return causes

    def _known_cause(self, infos: Sequence[FrameInfo]) -> str:
        last, self._last = self._last, infos[-1]
        for info in infos:
            if info.disturbance:
                return info.disturbance
        if infos[-1].revision != (last or infos[0]).revision:
            return "change of exposure"
        expected = last.number + BLOCK if last else infos[0].number + BLOCK - 1
        return "" if infos[-1].number == expected else "gap"
