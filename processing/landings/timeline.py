"""The latest blocks: which can be compared, in which a landing counts, and for how long in all."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ...acquisition import FrameInfo, Interval
from .settings import BLOCK, DELAY, MARGIN, WINDOW


@dataclass(slots=True)
class _Block:
    infos: Sequence[FrameInfo]
    previous: FrameInfo | None
    cause: str
    area: float = 0.0


class Timeline:
    """Blocks are numbered from 0 as they arrive. Step `k` has its boundary before block
    `k - WINDOW + 1`, and knows of no block after `k`."""

    def __init__(self) -> None:
        self._blocks: dict[int, _Block] = {}
        self._count = 0
        self._last: FrameInfo | None = None
        self._open: Interval | None = None
        self.intervals: list[Interval] = []
        """Those that are over, until the caller takes them."""
        self.valid_frames = 0
        self.valid_time = 0.0
        """NaN where frames have no times."""
        self.valid_area = 0.0
        """Pixels, averaged over the valid frames."""

    def add(self, infos: Sequence[FrameInfo], cause: str) -> None:
        self._blocks[self._count] = _Block(infos, self._last, cause)
        self._count += 1
        if infos and math.isnan(infos[0].time):
            self.valid_time = math.nan
        self._last = infos[-1] if infos else self._last

    def windows(self, step: int) -> tuple[int, int]:
        """The clean blocks in a row before and after a step's boundary."""
        boundary, before, after = step - WINDOW + 1, 0, 0
        while before < WINDOW and not self._cause(boundary - before - 1):
            before += 1
        while before and after < WINDOW and not self._cause(boundary + after):
            after += 1
        return before, after

    def spoiled_by(self, block: int, step: int) -> str:
        """Why a landing in this block cannot count, as far as is known at that step."""
        for distance in range(MARGIN + 1):
            for near in (block - distance, block + distance):
                if near <= step and (cause := self._cause(near)):
                    return cause
        return ""

    def info(self, frame: int) -> FrameInfo:
        """Of the frame that arrived in this place."""
        return self._blocks[frame // BLOCK].infos[frame % BLOCK]

    def finish_step(self, step: int, area: float, overflowed: bool) -> None:
        """Notes what the step could see, and settles the block whose landings are settled."""
        if boundary := self._blocks.get(step - WINDOW + 1):
            boundary.area = 0.0 if overflowed else area
        number = step - DELAY
        if (block := self._blocks.get(number)) and block.infos:
            self._settle(block, self.spoiled_by(number, step) or "blindness" * (not block.area))
        self._blocks.pop(number - 2 * WINDOW, None)

    def close(self) -> None:
        if self._open:
            self.intervals.append(self._open)
            self._open = None

    def _cause(self, block: int) -> str:
        return self._blocks[block].cause if block >= 0 else "start"

    def _settle(self, block: _Block, cause: str) -> None:
        if self._open and self._open.cause != cause:
            self.close()
        last = block.infos[-1]
        if cause:
            first = block.previous.number + 1 if block.previous else block.infos[0].number
            self._open = Interval(self._open.first if self._open else first, last.number, cause)
        else:
            self.valid_frames += BLOCK
            self.valid_time += last.time - block.previous.time if block.previous else math.nan
            self.valid_area += (block.area - self.valid_area) * BLOCK / self.valid_frames
