"""Arrays that start at a page, as drivers want them for locking or for use in place."""

import math
import mmap
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def page_aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Like `np.empty`, whose memory this is, since NumPy asks for huge pages."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    spare = np.empty(size + mmap.PAGESIZE, np.uint8)
    return spare[-spare.ctypes.data % mmap.PAGESIZE :][:size].view(dtype).reshape(shape)
