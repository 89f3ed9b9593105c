"""A stage's latest items, in a cyclic buffer on the device."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray


@dataclass(frozen=True)
class Stream:
    """Item `i` lies at place `i % capacity`."""

    buffer: cl.Buffer
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    capacity: int

    def layout(self) -> NDArray[np.int32]:
        """Width, height, planes and capacity, as kernels take them."""
        return np.array([*(*reversed(self.shape), 1, 1)[:3], self.capacity], np.int32)

    def read(self, queue: cl.CommandQueue, first: int, count: int) -> NDArray[Any]:
        items = np.empty((count, *self.shape), self.dtype)
        for part, offset in self._parts(first, items):
            cl.enqueue_copy(queue, part, self.buffer, src_offset=offset)
        return items

    def write(self, queue: cl.CommandQueue, first: int, items: NDArray[Any]) -> list[cl.Event]:
        """Starts the copies. Dropping their events waits for them."""
        return [
            cl.enqueue_copy(queue, self.buffer, part, dst_offset=offset, is_blocking=False)
            for part, offset in self._parts(first, items)
        ]

    def _parts(self, first: int, items: NDArray[Any]) -> Iterator[tuple[NDArray[Any], int]]:
        place = first % self.capacity
        room = self.capacity - place
        yield items[:room], place * math.prod(self.shape) * self.dtype.itemsize
        if len(items) > room:
            yield items[room:], 0
