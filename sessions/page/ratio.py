"""The view in which landings show: recent frames over earlier ones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

RECENT, EARLIER = 10, 80
"""The frames over which each average forgets."""
_FOLD = 4
_JUMP = 0.15
"""A change of light that starts it afresh, where it would leave a ghost for seconds."""
_STATUS = 2
"""Rows at the top and bottom that stay grey. As for the detector, they may be a status line."""


class Ratio:
    """A landing appears in it within RECENT frames, and fades over EARLIER."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._edge = edge = _STATUS * (shape[0] > 2 * _STATUS)
        self._rows, inner = slice(edge, shape[0] - edge), (shape[0] - 2 * edge, shape[1])
        self._sum, self._recent, self._earlier = np.zeros((3, *inner), np.float32)
        self._waiting = self._frames = 0

    def add(self, frame: NDArray[Any]) -> None:
        """Costs one pass over the pixels; the averages follow every few frames."""
        frame = frame[self._rows]
        self._sum += np.nan_to_num(frame, posinf=0, neginf=0) if frame.dtype.kind == "f" else frame
        self._waiting += 1
        if self._waiting == _FOLD:
            self._fold()

    def image(self) -> NDArray[np.float32]:
        """The change of each pixel in per cent, less that of the whole image, and smoothed."""
        self._fold()
        lit = self._earlier > 0
        change = np.divide(self._recent, self._earlier, out=np.ones_like(self._sum), where=lit)
        change = np.pad(change, 2, "edge")
        for _ in range(4):  # a binomial kernel, with a sigma of one pixel
            change = change[1:] + change[:-1]
            change = change[:, 1:] + change[:, :-1]
        change *= 100 / (float(np.median(change[::16, ::16])) or 256)
        change -= 100
        return np.pad(change, ((self._edge, self._edge), (0, 0)))

    def _fold(self) -> None:
        if count := self._waiting:
            now, before = self._sum[::16, ::16].mean() / count, self._earlier[::16, ::16].mean()
            if abs(now - before) > _JUMP * abs(before):
                self._frames = 0
            self._frames += count
            for average, memory in ((self._recent, RECENT), (self._earlier, EARLIER)):
                weight = count / min(self._frames, memory)
                average *= 1 - weight
                average += self._sum * (weight / count)
            self._sum[:], self._waiting = 0, 0
