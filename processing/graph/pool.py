"""Gives each stage its buffer, and reuses those whose items are no longer needed."""

import math
from collections.abc import Sequence

from ...acquisition import StrettoError
from ..opencl import Runtime
from .stage import Source, Stage
from .stream import Stream

_SLACK = 256  # Bytes past the end, so that a vector that starts in the last row can be loaded.


def allocate(runtime: Runtime, order: Sequence[Stage], chunk: int) -> dict[Stage, Stream]:
    """Streams for running the stages in `order` on up to `chunk` frames at a time."""
    history = dict.fromkeys(order, 0)
    last_reader = {stage: stage for stage in order}
    for reader in order:
        for stage, items in reader.inputs:
            history[stage] = max(history[stage], items)
            last_reader[stage] = reader
    period = math.lcm(*(stage.period for stage in order))

    sizes: list[int] = []
    free: list[int] = []
    places: dict[Stage, tuple[int, int]] = {}
    for stage in order:
        capacity = chunk // stage.period + history[stage]
        if isinstance(stage, Source):
            capacity += chunk + period  # The next chunk arrives while this one is worked on.
        size = capacity * math.prod(stage.shape) * stage.dtype.itemsize
        size += _SLACK - size % 4
        fitting = [n for n in free if size <= sizes[n] <= 4 * size and not history[stage]]
        if fitting:
            free.remove(number := min(fitting, key=sizes.__getitem__))
        else:
            number = len(sizes)
            sizes.append(size)
        places[stage] = number, capacity
        free += [
            places[read][0]
            for read in dict.fromkeys(tap.stage for tap in stage.inputs)
            if last_reader[read] is stage and not history[read] and not isinstance(read, Source)
        ]

    device = runtime.device
    if max(sizes) > device.max_mem_alloc_size or sum(sizes) > device.global_mem_size:
        rows, columns = order[0].shape
        raise StrettoError(
            f"Frames of {columns}×{rows} need {sum(sizes) / 2**30:.1f} GiB on {device.name}, "
            f"{max(sizes) / 2**30:.1f} of them in one piece. It offers "
            f"{device.global_mem_size / 2**30:.1f} and {device.max_mem_alloc_size / 2**30:.1f}. "
            "Crop or bin the frames, or use a larger device."
        )
    buffers = [runtime.buffer(size) for size in sizes]
    return {
        stage: Stream(buffers[number], stage.shape, stage.dtype, capacity)
        for stage, (number, capacity) in places.items()
    }
