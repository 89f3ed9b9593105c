"""What a reader is given: frames that stay put, and word of those that it missed."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...devices import FrameInfo, StrettoError
from ..batch import Batch


class Gap(NamedTuple):
    """Frames, first and last included, that never reached a reader."""

    first: int
    last: int
    cause: str
    """One of "camera", "overrun", "withheld", "skipped" and "closed", as docs/ring.md explains."""


def add_gap(gaps: list[Gap], first: int, last: int, cause: str) -> None:
    """Appends a gap, or lengthens the last one, so that a long stall takes no memory."""
    if gaps and gaps[-1].last + 1 == first and gaps[-1].cause == cause:
        first = gaps.pop().first
    gaps.append(Gap(first, last, cause))


class _Hold:
    """Gives slots back when the lease and the last of its views have let go."""

    __slots__ = ("_give_back", "_slots")

    def __init__(self, give_back: Callable[[Sequence[int]], None], slots: Sequence[int]) -> None:
        self._give_back = give_back
        self._slots = slots

    def __del__(self) -> None:
        self._give_back(self._slots)


class _Anchor:
    """The base of a view, and so of every array that NumPy derives from it."""

    def __init__(self, pixels: NDArray[Any], hold: _Hold) -> None:
        self.__array_interface__ = pixels.__array_interface__
        self._kept = pixels, hold


class Lease(Batch):
    """Frames that the camera will not overwrite until they are released."""

    __slots__ = ("_hold", "gaps")

    def __init__(
        self,
        memory: NDArray[Any],
        slots: Sequence[int],
        infos: Sequence[FrameInfo],
        gaps: list[Gap],
        give_back: Callable[[Sequence[int]], None],
    ) -> None:
        self.memory = memory
        self.slots = slots
        self.infos = infos
        self.gaps = gaps
        """What the reader missed since its last lease."""
        self._hold: _Hold | None = _Hold(give_back, slots)

    def __getitem__(self, index: int) -> NDArray[Any]:
        """A read-only view of one frame. It stays valid for as long as it lives."""
        if self._hold is None:
            raise StrettoError("This lease was released. Take views of its frames before that.")
        return np.asarray(_Anchor(self.memory[self.slots[index]], self._hold))

    def release(self) -> None:
        """Gives the slots back, as soon as no view of them is left."""
        self._hold = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._hold = None
