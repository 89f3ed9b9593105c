"""Page-locks the memory that frames come from, so that a GPU reads it at the link's speed."""

import ctypes
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

_BYTE = np.dtype(np.uint8)


class Pinned:
    """While it lives, plain copies from `memory` are several times faster.

    The driver reserves as much device memory. Where it cannot, copies work at their usual speed.
    """

    def __init__(self, queue: cl.CommandQueue, memory: NDArray[Any]) -> None:
        self.memory = memory  # It must outlive the mapping.
        self._queue = queue
        self._mapping: Any = None
        # Drivers only lock memory that is declared writable. Nothing writes through this alias.
        alias = (ctypes.c_byte * memory.nbytes).from_address(memory.ctypes.data)
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
        try:
            buffer = cl.Buffer(queue.context, flags, hostbuf=memoryview(alias))
            # Any other kind of mapping may copy the device's stale side over the frames.
            mode = cl.map_flags.WRITE_INVALIDATE_REGION
            mapped, _ = cl.enqueue_map_buffer(queue, buffer, mode, 0, (memory.nbytes,), _BYTE)
        except cl.Error:
            return
        self._mapping = mapped.base

    def close(self) -> None:
        if self._mapping is not None:
            self._mapping.release(self._queue).wait()
            self._mapping = None
