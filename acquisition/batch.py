"""Frames as processing takes them: several at a time, wherever they lie."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from ..devices import FrameInfo


@dataclass(slots=True)
class Batch:
    """Frames in order of their numbers. Frame `i` is `memory[slots[i]]`.

    `memory` is C-contiguous, in native byte order, with the shape (slots, rows, columns).
    Batches of one ring or file share the same array object, so that a device maps it only once.
    """

    memory: NDArray[Any]
    slots: Sequence[int]
    infos: Sequence[FrameInfo]

    def __len__(self) -> int:
        return len(self.slots)

    def only(self, indices: Sequence[int]) -> "Batch":
        """Some of its frames, where they lie."""
        slots, infos = self.slots, self.infos
        return Batch(self.memory, [slots[i] for i in indices], [infos[i] for i in indices])
