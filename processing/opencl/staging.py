"""Copies frames from ordinary memory into page-locked memory, on their way to a GPU."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .results import ResultMemory
from .runtime import Runtime

THREADS = min((os.cpu_count() or 1) // 2, 8)
SHARE_BYTES = 1 << 20  # Less takes no longer to copy than to hand to a thread.
Chunk = list[NDArray[Any]]
"""Contiguous stacks of frames."""


class Staging:
    """A driver does the same with one thread, which fills only a fraction of the link."""

    def __init__(self, runtime: Runtime) -> None:
        self._memory = ResultMemory(runtime)
        self._pool = ThreadPoolExecutor(max(THREADS, 1), "stretto-stage")

    def ahead(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """The same frames, in locked memory where that pays. The next are copied meanwhile."""
        started = ([self._start(frames) for frames in chunk] for chunk in chunks)
        chunk = next(started, None)
        while chunk:
            following = next(started, None)
            for _, copies in chunk:
                list(copies)
            yield [frames for frames, _ in chunk]
            chunk = following

    def close(self) -> None:
        self._pool.shutdown()

    def _start(self, frames: NDArray[Any]) -> tuple[NDArray[Any], Iterable[None]]:
        parts = min(THREADS, frames.nbytes // SHARE_BYTES)
        if parts < 3:
            return frames, ()
        locked = self._memory.take(frames.shape, frames.dtype)
        shares = (np.array_split(each.reshape(-1), parts) for each in (locked, frames))
        return locked, self._pool.map(np.copyto, *shares)
