"""The messages between the halves of a graph: msgpack, with each array in a part of its own."""

import statistics
import time
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ....acquisition import Batch
from ....devices import FrameInfo
from ....processing.graph import RunningGraph

_layout = msgspec.msgpack.Decoder(tuple[str, list[int]]).decode


def dump(message: Any) -> list[Any]:
    arrays: list[Any] = []

    def set_aside(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value.item()
        array: NDArray[Any] = np.asarray(value, order="C")  # pyright: ignore[reportUnknownArgumentType]
        arrays.append(array.reshape(-1).view(np.uint8))
        return msgspec.msgpack.Ext(1, msgspec.msgpack.encode((array.dtype.str, array.shape)))

    return [msgspec.msgpack.encode(message, enc_hook=set_aside), *arrays]


def load(parts: Sequence[Any]) -> Any:
    arrays = iter(parts[1:])

    def fetch(_: int, data: memoryview) -> NDArray[Any]:
        dtype, shape = _layout(data)
        return np.frombuffer(next(arrays), pixel_type(dtype)).reshape(shape)

    return msgspec.msgpack.decode(parts[0], ext_hook=fetch)


def pixel_type(name: str) -> np.dtype[Any]:
    if name[1:2] not in "buif" or not name[2:].isdecimal():
        raise ValueError("an array holds real numbers")
    return np.dtype(name)


def batch_of(stack: NDArray[Any], infos: Sequence[FrameInfo] | None = None) -> Batch:
    return Batch(stack, range(len(stack)), infos or [FrameInfo(n) for n in range(len(stack))])


def seconds_a_frame(running: RunningGraph, shape: tuple[int, ...], dtype: Any) -> float:
    """Times a graph on random pixels, for a tenth of a second or two rounds, and rewinds it."""
    count = min(max((1 << 20) // int(np.prod(shape)), 1), 8)
    batch = batch_of(np.random.default_rng(0).uniform(1, 100, (count, *shape)).astype(dtype))
    running.feed(batch)
    times: list[float] = []
    while len(times) < 2 or (sum(times) < 0.1 and len(times) < 9):
        began = time.perf_counter()
        running.feed(batch)
        times.append(time.perf_counter() - began)
    running.rewind()
    return statistics.median_low(times) / count
