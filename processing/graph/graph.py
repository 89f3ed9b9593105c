"""Runs stages in order on batches of frames, uploading one chunk while it works on another."""

import graphlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ...acquisition import Batch, StrettoError
from ..opencl import Pinned, Runtime
from .kernel import source_beside
from .pool import allocate
from .stage import Source, Stage, Wiring

_TEAM = 128
# A CPU wants a chunk to stay in its cache. A GPU wants few launches and few waits.
_CPU_CHUNK_BYTES, _GPU_CHUNK_BYTES = 8 << 20, 128 << 20
_MOST_FRAMES = 512
_BACKLOG = 32


class Graph:
    """The stages that lead from one source to `sinks`, compiled and ready. For one thread."""

    def __init__(self, sinks: Sequence[Stage], runtime: Runtime, chunk: int | None = None) -> None:
        """`chunk` is the most frames that one launch takes."""
        order = _in_order(sinks)
        self._source = source = order[0]
        self._period = period = math.lcm(*(stage.period for stage in order))
        frame_bytes = math.prod(source.shape) * source.dtype.itemsize
        budget = _CPU_CHUNK_BYTES if runtime.is_cpu else _GPU_CHUNK_BYTES
        chunk = chunk or min(budget // frame_bytes, _MOST_FRAMES)
        self.chunk = max(chunk // period, 1) * period

        self._apart = not runtime.is_cpu  # Whether the device has memory of its own.
        self._pinned: Pinned | None = None
        self._queue = cl.CommandQueue(runtime.context)
        self._transfers = cl.CommandQueue(runtime.context)
        team = 1 if runtime.is_cpu else min(_TEAM, runtime.device.max_work_group_size)
        self._streams = allocate(runtime, order, self.chunk)
        for stream in self._streams.values():
            stream.clear(self._queue)
        wiring = Wiring(self._queue, self._streams, _compile(order, runtime, team), team)
        self._steps = [(stage.bind(wiring), stage.period) for stage in order[1:]]
        self._queue.finish()
        self._arrived = self._done = 0

    def pin(self, memory: NDArray[Any]) -> None:
        """Prepares for fast uploads from the memory in which batches will lie. It can take 1 s."""
        self._unpin()
        if self._apart:
            self._pinned = Pinned(self._transfers, memory)

    def feed(self, batch: Batch) -> None:
        """Takes frames, whose pixels are not needed once it returns.

        A large batch means a backlog, so on a GPU the work on its last chunk is kept for the next
        call, where it overlaps the next upload. `drain` does that work now.
        """
        if batch.memory.shape[1:] != self._source.shape:
            raise StrettoError(
                f"Frames of shape {batch.memory.shape[1:]} came to a graph "
                f"that was built for {self._source.shape}."
            )
        stream = self._streams[self._source]
        copies: list[cl.Event] = []
        try:
            for start in range(0, len(batch), self.chunk):
                uploaded, earlier = self._arrived, copies
                copies = []
                for frames in _runs(batch.memory, batch.slots[start : start + self.chunk]):
                    if frames.dtype != self._source.dtype:
                        with np.errstate(over="ignore"):  # Kernels take infinite pixels as dead.
                            frames = frames.astype(self._source.dtype)
                    copies += stream.write(self._transfers, self._arrived, frames)
                    self._arrived += len(frames)
                self._transfers.flush()
                if earlier:
                    cl.wait_for_events(earlier)
                self._work(uploaded)
        finally:
            self._transfers.finish()
        if not self._apart or len(batch) < min(self.chunk, _BACKLOG):
            self.drain()

    def drain(self) -> None:
        """Works on all frames that make up whole periods."""
        self._work(self._arrived)

    def pad(self, frames: int) -> None:
        """Runs on as if that many frames of no particular content had come, to empty a delay."""
        self._arrived += frames
        self.drain()

    def close(self) -> None:
        self._queue.finish()
        self._unpin()
        self._steps, self._streams = [], {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _work(self, until: int) -> None:
        while frames := min((until - self._done) // self._period * self._period, self.chunk):
            for run, period in self._steps:
                run(self._done // period, frames // period)
            self._done += frames
            self._queue.finish()  # The next upload overwrites the oldest frames.

    def _unpin(self) -> None:
        if self._pinned:
            self._pinned.close()
            self._pinned = None


def _in_order(sinks: Sequence[Stage]) -> list[Stage]:
    inputs: dict[Stage, list[Stage]] = {}
    waiting = list(sinks)
    while waiting:
        if (stage := waiting.pop()) not in inputs:
            inputs[stage] = [tap.stage for tap in stage.inputs]
            waiting += inputs[stage]
    roots = [stage for stage in inputs if not stage.inputs]
    if len(roots) != 1 or not isinstance(roots[0], Source):
        raise StrettoError(f"A graph starts from one Source, not from {[s.name for s in roots]}.")
    return list(graphlib.TopologicalSorter(inputs).static_order())


def _compile(order: Sequence[Stage], runtime: Runtime, team: int) -> dict[Stage, cl.Kernel]:
    """Builds one program for the whole graph, in which stages of the same code share a kernel."""
    codes = {stage: code for stage in order if (code := stage.code())}
    names = {code: f"stage{n}" for n, code in enumerate(dict.fromkeys(codes.values()))}
    parts = [f"#define TEAM {team}", source_beside(__file__, "prelude")]
    parts += [f"#define NAME {name}\n{code}\n#undef NAME" for code, name in names.items()]
    program = runtime.program("\n".join(parts))
    return {stage: cl.Kernel(program, names[code]) for stage, code in codes.items()}


def _runs(memory: NDArray[Any], slots: Sequence[int]) -> Iterator[NDArray[Any]]:
    """The frames in as few views as their slots allow, since each takes one copy."""
    breaks = [n for n in range(1, len(slots)) if slots[n] != slots[n - 1] + 1]
    for start, stop in zip((0, *breaks), (*breaks, len(slots)), strict=True):
        yield memory[slots[start] : slots[stop - 1] + 1]
