"""Runs stages in order on batches of frames, moving one chunk while it works on another."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ....acquisition import Batch, StrettoError
from ...opencl import Pinned, Runtime, Staging
from ..fusion import Fused
from ..stages import Constant, Stage, Wiring, plain
from .outlet import Outlet
from .pool import allocate
from .profile import Profile
from .program import Program

# A CPU wants a chunk to stay in its cores' cache. A GPU wants few launches and few waits.
_CORE_CHUNK_BYTES, _GPU_CHUNK_BYTES = 4 << 20, 128 << 20
_MANY_CORES = 8
_MOST_FRAMES = 512
_BACKLOG = 32
_STRIP_BYTES = 256 << 10  # Smaller strips of larger frames are gathered first.
_TIMED: Any = cl.command_queue_properties.PROFILING_ENABLE
_UNORDERED: Any = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE


def frames_in(budget: int, source: Stage) -> int:
    """How many frames make a chunk of about so many bytes."""
    return min(max(budget // source.bytes, 1), _MOST_FRAMES)


def check_frames(memory: NDArray[Any], source: Stage) -> None:
    """Raises where their shape is not the source's, or their pixels would wrap or be cut short."""
    given, built = memory.dtype, source.dtype
    if memory.shape[1:] != source.shape:
        raise StrettoError(
            f"Frames of shape {memory.shape[1:]} came to a graph that was built for {source.shape}."
        )
    if given != built and built.kind != "f" and not np.can_cast(given, built):
        raise StrettoError(f"Frames of type {given} came to a graph that was built for {built}.")


class Engine:
    """The stages that lead from one source to `sinks`, compiled and ready. For one thread."""

    def __init__(
        self, sinks: Sequence[Stage] | Program, runtime: Runtime, chunk: int | None = None
    ) -> None:
        program = sinks if isinstance(sinks, Program) else Program(sinks, runtime)
        steps = program.steps
        self._source = source = next(iter(steps))
        self.period = period = math.lcm(*(stage.period for stage in steps))
        chunk = chunk or frames_in(_chunk_bytes(runtime), source)
        self.chunk = max(chunk // period, 1) * period
        """The most frames that one launch takes. It may be lowered, by whole periods."""
        self.profile: Profile | None = None
        """Where each step's time goes, if anywhere."""

        self._apart = not runtime.is_cpu  # Whether the device has memory of its own.
        self._pinned: Pinned | None = None
        self._staging = Staging(runtime) if self._apart else None
        # Timing adds to each launch, and only tuning and profiles need it.
        timed = any(isinstance(step, Fused | Outlet) for step in steps.values())
        self._copiers = _copiers(runtime)
        queues = _queues(runtime, timed=timed, unordered=self._copiers > 1)
        self._queue, self._transfers = queues[:2]
        self._streams = allocate(runtime, steps, self.chunk)
        self.bytes = sum(buffer.size for buffer in {s.buffer for s in self._streams.values()})
        # Fused kernels read nothing from before the first frame, so it need not be cleared.
        unfused = [step for step in steps.values() if not isinstance(step, Fused)]
        self._remembering = {tap.stage for step in unfused for tap in step.inputs if tap.history}
        self._fill(steps)
        downloads = queues[2] if self._apart else self._queue
        self._wiring = Wiring(
            runtime, self._queue, downloads, self._streams, program.kernels(), program.team
        )
        try:
            self._steps = [(s.bind(self._wiring), s) for s in steps.values() if s.inputs]
        except BaseException:
            self._queue.finish()  # Binding launches kernels, on memory that is about to be freed.
            raise
        self._outlets = [step for step in steps if isinstance(step, Outlet)]
        self.rewind()

    def rewind(self) -> None:
        """Forgets all frames so far."""
        for stage in self._remembering:
            if stage.inputs or stage is self._source:
                self._streams[stage].clear(self._queue)
        self._queue.finish()
        self._wiring.later.clear()
        self._arrived = self._done = 0

    def pin(self, memory: NDArray[Any]) -> None:
        """Prepares for fast uploads from the memory in which batches will lie. It can take 1 s."""
        self._unpin()
        if self._apart:
            self._pinned = Pinned(self._transfers, memory)

    def write(self, constant: Constant, values: NDArray[Any]) -> None:
        """Changes a constant for the frames that have not been worked on."""
        constant.values = values
        if stream := self._streams.get(constant):
            cl.wait_for_events(stream.write(self._queue, 0, values[None]))

    def feed(self, batch: Batch) -> None:
        """Takes frames, whose pixels are not needed once it returns.

        A large batch means a backlog, so on a GPU or many cores the work on its last chunk is kept
        for the next call, where it overlaps the next upload, and the host takes each chunk's
        results while the device works on the next. `drain` does all that now.
        """
        check_frames(batch.memory, self._source)
        locked = self._pinned and np.may_share_memory(self._pinned.memory, batch.memory)
        slots = (batch.slots[n : n + self.chunk] for n in range(0, len(batch), self.chunk))
        dtype = self._source.dtype
        chunks = ([plain(run, dtype) for run in _runs(batch.memory, each)] for each in slots)
        copies: list[cl.Event] = []
        try:
            for chunk in self._staging.ahead(chunks) if self._staging and not locked else chunks:
                uploaded, earlier = self._arrived, copies
                copies = self._send(chunk)
                self._transfers.flush()
                if earlier:
                    cl.wait_for_events(earlier)
                self._work(uploaded)
            backlog = len(batch) >= min(self.chunk, max(self.chunk // 4, _BACKLOG))
            if not (backlog and (self._apart or self._copiers > 1)):
                if copies and self._arrived - self._done >= self.period:
                    cl.enqueue_barrier(self._queue, copies)  # Launches need not wait for them.
                self._work(self._arrived)
                self._wiring.catch_up()
        finally:
            self._transfers.finish()

    def drain(self) -> None:
        """Works on all frames that make up whole periods, and waits for their results."""
        self._work(self._arrived)
        self._wiring.catch_up()
        for outlet in self._outlets:
            outlet.finish()
        for stream in self._streams.values():
            stream.give_back()

    def pad(self, frames: int) -> None:
        """Runs on as if that many frames of no particular content had come, to empty a delay."""
        self._arrived += frames
        self.drain()

    def close(self) -> None:
        self._queue.finish()
        self._wiring.downloads.finish()
        self._unpin()
        self._wiring.later.clear()
        self._steps.clear()
        self._streams.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _fill(self, steps: Mapping[Stage, Stage]) -> None:
        """Writes the constants, and clears what might be read before it is made."""
        for stage, stream in self._streams.items():
            if isinstance(stage, Constant):
                self.write(stage, stage.values)
            elif not (stream.borrows or isinstance(steps[stage], Fused)):
                stream.clear(self._queue)
        self._queue.finish()  # A later failure would free memory that is still being cleared.

    def _send(self, chunk: Sequence[NDArray[Any]]) -> list[cl.Event]:
        """Starts a chunk's uploads. Frames that the device reads in place are worked on at once."""
        stream, copies = self._streams[self._source], list[cl.Event]()
        for frames in chunk:
            first, self._arrived = self._arrived, self._arrived + len(frames)
            if stream.borrows:
                stream.borrow(self._queue, first, frames)
                self._work(self._arrived)
            else:
                began = time.perf_counter()
                sent = stream.write(self._transfers, first, frames, self._copiers)
                copies += sent
                if self.profile:
                    self.profile.add("upload", first, len(frames), began, sent)
        return copies

    def _work(self, until: int) -> None:
        while (frames := min((until - self._done) // self.period * self.period, self.chunk)) > 0:
            for outlet in self._outlets:
                outlet.prepare(self._wiring, self._done // outlet.period, frames // outlet.period)
            try:
                for run, step in self._steps:
                    began = self.profile and self.profile.clock(step, self._queue)
                    events = run(self._done // step.period, frames // step.period)
                    if self.profile and began:
                        self.profile.add(step.name, self._done, frames, began, events)
            finally:
                if not self._wiring.later:  # Otherwise the source has room for one chunk more.
                    self._queue.finish()  # The next upload overwrites the oldest frames.
            self._done += frames

    def _unpin(self) -> None:
        if self._pinned:
            self._pinned.close()
            self._pinned = None


def _chunk_bytes(runtime: Runtime) -> int:
    if not runtime.is_cpu:
        return _GPU_CHUNK_BYTES
    return min(max(runtime.device.max_compute_units, 2) * _CORE_CHUNK_BYTES, _GPU_CHUNK_BYTES)


def _copiers(runtime: Runtime) -> int:
    """One core would take as long to copy the frames as many do to work on them."""
    cores, able = runtime.device.max_compute_units, runtime.device.queue_properties & _UNORDERED
    return cores // 2 if runtime.is_cpu and cores >= _MANY_CORES and able else 1


def _queues(runtime: Runtime, *, timed: bool, unordered: bool) -> list[cl.CommandQueue]:
    """For launches, for uploads and, where the device has memory of its own, for downloads."""
    kinds = (0, _UNORDERED * unordered, 0)[: 2 if runtime.is_cpu else 3]
    # The context of a sub-device would otherwise give all of its parent.
    return [cl.CommandQueue(runtime.context, runtime.device, _TIMED * timed | k) for k in kinds]


def _runs(memory: NDArray[Any], slots: Sequence[int]) -> Iterator[NDArray[Any]]:
    """The frames in as few views as their slots allow, since each takes one copy."""
    strips = not memory.flags.c_contiguous and memory[:1].flags.c_contiguous
    apart = strips and memory[:1].nbytes > _STRIP_BYTES
    breaks = [n for n in range(1, len(slots)) if apart or slots[n] != slots[n - 1] + 1]
    for start, stop in zip((0, *breaks), (*breaks, len(slots)), strict=True):
        yield memory[slots[start] : slots[stop - 1] + 1]
