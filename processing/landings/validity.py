"""Which blocks of frames are spoiled, and why: a function of their motion, light and settings."""

import math
from collections import deque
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
_DIM = 0.15  # Of the brightest that the light has been under these settings.
_DARK = 0.03  # Of full scale, where that is known.
_TREMOR_BLOCKS, _UNREST_BLOCKS = 128, 16

OPENING = WINDOW + 1
"""Blocks that are judged together at the start, to learn what is usual."""


class Validity:
    """Judges blocks in order. How they are grouped into calls makes no difference."""

    def __init__(self, full_scale: float | None, pixels: int) -> None:
        self._dark = _DARK * (full_scale or 0)
        # The unrest of a small frame varies more by chance.
        self._unrest_limit = max(_UNREST, math.exp(24 / pixels**0.5))
        self._tremors: NDArray[np.float64] | None = None
        self._unrests = deque[float](maxlen=_UNREST_BLOCKS)
        self._last: FrameInfo | None = None
        self._last_level: float | None = None
        self._brightest = 0.0

    def judge(self, infos: Sequence[FrameInfo], frames: Steadiness) -> list[str]:
        """Each block's cause, or "" if it is clean. The first call takes `OPENING` or more."""
        first = frames.level[0] if self._last_level is None else self._last_level
        earlier = np.concatenate([[first], frames.level[:-1]])
        self._last_level = frames.level[-1]
        level, shift, significance, unrest, earlier = (
            values.reshape(-1, BLOCK) for values in (*frames, earlier)
        )
        light = np.maximum(level, 1e-30)
        jumped = (level > _JUMP * earlier) | (earlier > _JUMP * level)
        # Saturated pixels and the black level do not follow a change of brightness, which makes
        # that look a little like motion and unrest.
        flicker = np.abs(level - earlier) / light
        moved = significance > _SIGNIFICANT * self._usual_tremor(significance)
        moved &= shift > _LEAST_SHIFT + 2 * flicker
        # Times the light, since shot noise follows it.
        typical = _median(unrest * light)
        worst = ((unrest / self._unrest_limit - (flicker / 2) ** 2) * light).max(axis=1)
        columns = level.min(axis=1), jumped.any(axis=1), moved.any(axis=1), typical, worst
        blocks: list[tuple[float, ...]] = np.array(columns).T.tolist()
        return [
            self._cause(infos[n * BLOCK : (n + 1) * BLOCK], *signs)
            for n, signs in enumerate(blocks)
        ]

    def _usual_tremor(self, significance: NDArray[np.float64]) -> NDArray[np.float64]:
        """A column of the lower quartiles of the latest blocks. On a quiet rig that is about 1."""
        medians = _median(significance)
        if self._tremors is None:
            self._tremors = np.resize(medians[:OPENING], _TREMOR_BLOCKS - 1)
        known = np.concatenate([self._tremors, medians])
        self._tremors = known[len(medians) :]
        shape = len(medians), _TREMOR_BLOCKS
        latest = np.ndarray(shape, known.dtype, known, 0, known.strides * 2)
        return np.maximum(np.sort(latest)[:, _TREMOR_BLOCKS // 4, None], 1)

    def _cause(self, infos: Sequence[FrameInfo], *signs: float) -> str:
        least, jumped, moved, typical, worst = signs
        cause = self._known_cause(infos)
        if cause not in ("", "gap"):
            self._brightest = 0.0
        elif least <= max(self._dark, _DIM * self._brightest):
            cause = "darkness"
        elif not typical:
            cause = "frozen image"
        elif jumped:
            cause = cause or "change of light"
        else:
            self._brightest = max(self._brightest, least)
        if cause not in ("", "gap"):
            self._unrests.clear()  # What was usual under that light says nothing of this.
            return cause
        self._unrests.append(typical)
        upset = worst > sorted(self._unrests)[len(self._unrests) // 4]
        return cause or ("vibration" if moved else "change of image" if upset else "")

    def _known_cause(self, infos: Sequence[FrameInfo]) -> str:
        last, self._last = self._last, infos[-1]
        for info in infos:
            if info.disturbance:
                return info.disturbance
        if infos[-1].revision != (last or infos[0]).revision:
            return "change of exposure"
        expected = last.number + BLOCK if last else infos[0].number + BLOCK - 1
        return "" if infos[-1].number == expected else "gap"


def _median(blocks: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.sort(blocks)[:, BLOCK // 2]
