"""Host memory for results, which is used again once the last view of it has gone."""

import math
import weakref
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ...acquisition import page_aligned
from .runtime import Runtime

_MOST_BYTES = 2 << 30
_QUICK_BYTES = 32 << 20  # Locking takes about 2 s a GiB, so more is locked only for repeated use.
_BYTE = np.dtype(np.uint8)


class ResultMemory:
    """New pages cost a CPU as much as a filter does, and a GPU writes fast only to locked ones."""

    def __init__(self, runtime: Runtime) -> None:
        self._queue = None if runtime.is_cpu else cl.CommandQueue(runtime.context)
        self._free: dict[int, list[NDArray[np.uint8]]] = {}
        self._held = 0

    def take(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        count = math.prod(shape)
        size = 1 << max(count * dtype.itemsize - 1, 4095).bit_length()
        doubtful = self._queue and size > _QUICK_BYTES and size not in self._free
        free = self._free.setdefault(size, [])
        if doubtful or (not free and self._held + size > _MOST_BYTES):
            return page_aligned(shape, dtype)
        block = free.pop() if free else self._allocate(size)
        # Views of views keep this array alive, since what it is based on is no array.
        owner = np.frombuffer(block.data, dtype, count)
        weakref.finalize(owner, free.append, block).atexit = False
        return owner.reshape(shape)

    def _allocate(self, size: int) -> NDArray[np.uint8]:
        self._held += size
        if self._queue:
            flags = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR
            mode = cl.map_flags.WRITE_INVALIDATE_REGION
            try:
                buffer = cl.Buffer(self._queue.context, flags, size)
                return cl.enqueue_map_buffer(self._queue, buffer, mode, 0, (size,), _BYTE)[0]
            except cl.Error:  # Ordinary memory works too, at a lower speed.
                pass
        return page_aligned((size,), _BYTE)
