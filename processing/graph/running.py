"""A graph that is compiled for one device, shape and pixel type, and takes frames."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...acquisition import Batch, FrameInfo, StrettoError
from ..opencl import ResultMemory, Runtime
from .engine import Engine, frames_in
from .nodes import parameter_values
from .outlet import Outlet
from .profile import Profile
from .program import Program, in_order
from .stage import Constant, Stage
from .tuning import Choice

# Bytes of frames in a chunk. A GPU overlaps one chunk's work with its neighbours' transfers.
_CPU_CHUNKS, _GPU_CHUNKS = (8 << 20, 2 << 20, 16 << 20), (8 << 20, 2 << 20, 32 << 20)


class Result(dict[str, Any]):
    """One frame's outputs by name: a number for a reading, an array for an image."""

    __slots__ = ("info",)
    info: FrameInfo


class RunningGraph:
    """From `Graph.start`. Close it, or use `with`. All but `set` is for one thread."""

    def __init__(
        self,
        outputs: Mapping[str, Stage],
        parameters: Mapping[str, Constant],
        runtime: Runtime,
        *,
        fused: bool = True,
        profile: bool = False,
    ) -> None:
        self.outputs = {name: (_shape(stage), stage.dtype) for name, stage in outputs.items()}
        """Each output's shape and type. A reading has the shape ()."""
        self.device = runtime.name
        self._stages, self._parameters = outputs, parameters
        self._outlets = {stage: Outlet(name, stage) for name, stage in outputs.items()}
        sinks = list(self._outlets.values())
        order = in_order(sinks)
        self._source, period = order[0], math.lcm(*(stage.period for stage in order))
        back: dict[Stage, int] = {}
        for stage in order:
            reads = (back[s] + n * s.period + stage.period - s.period for s, n in stage.inputs)
            back[stage] = max(reads, default=0)
        self.history = max(back.values())
        """How many earlier frames a result can depend on."""
        chunks = [frames_in(n, order[0]) for n in (_CPU_CHUNKS if runtime.is_cpu else _GPU_CHUNKS)]
        chunks = list(dict.fromkeys(max(chunk // period, 1) * period for chunk in chunks))
        program = Program(sinks, runtime, fused=fused)
        self._engine = Engine(program, runtime, max(chunks))
        self._chunks = Choice(chunks, "chunks", runtime.name, program.source, str(order[0]))
        self._least = min(chunks)
        self.profile = self._engine.profile = Profile(runtime.name) if profile else None
        self._memory = ResultMemory(runtime)
        self._changes: dict[Constant, NDArray[Any]] = {}
        self._infos: list[FrameInfo] = []  # Of the frames whose period is not whole yet.
        self._fed = self._done = 0
        self._stopped = ""

    @property
    def waiting(self) -> int:
        """How many frames have no results yet, since some stage takes several at a time."""
        return self._fed - self._done

    def pin(self, memory: NDArray[Any]) -> None:
        """Prepares for fast uploads from the memory, such as a ring's, in which frames will lie."""
        self._engine.pin(memory)

    def set(self, **values: ArrayLike) -> None:
        """Changes parameters, all or none, from the next batch on. Any thread may call it."""
        changes: dict[Constant, NDArray[Any]] = {}
        for name, value in values.items():
            if not (constant := self._parameters.get(name)):
                known = ", ".join(self._parameters) or "none"
                raise StrettoError(f"The graph has no parameter {name!r}. It has: {known}.")
            changes[constant] = np.ascontiguousarray(parameter_values(name, value))
            if changes[constant].shape != constant.shape:
                raise StrettoError(
                    f"Parameter {name!r} is {constant}, so it cannot take shape {np.shape(value)}."
                )
        self._changes.update(changes)

    def feed(self, batch: Batch) -> list[Result]:
        """The frames' results, in order. Their pixels are not needed once it returns."""
        first = self._done
        stacks = self.stacks(batch)
        self._infos += batch.infos
        return self._results(first, stacks)

    def finish(self) -> list[Result]:
        """The last results, where some stage waits for several frames that will not come now."""
        first = self._done
        return self._results(first, self.last_stacks())

    def stacks(self, batch: Batch) -> dict[str, NDArray[Any]]:
        """Like `feed`, but gives each output for all the frames in one array."""
        engine, began = self._engine, time.perf_counter()
        if self._stopped:
            raise StrettoError(f"This graph {self._stopped}. Start it again for more frames.")
        given, built = batch.memory.dtype, self._source.dtype
        if built.kind != "f" and not np.can_cast(given, built):
            raise StrettoError(
                f"Frames of type {given} came to a graph that was built for {built}."
            )
        while self._changes:
            for constant in list(self._changes):
                engine.write(constant, self._changes.pop(constant))
        until = (self._fed + len(batch)) // engine.period * engine.period
        stacks = self._expect(until)
        engine.chunk = chunk = self._chunks.pick(len(batch))
        self._stopped = "has failed"
        engine.feed(batch)
        engine.drain()
        self._stopped, self._fed, self._done = "", self._fed + len(batch), until
        seconds = time.perf_counter() - began
        if len(batch) > self._least:
            self._chunks.report(len(batch), chunk, seconds)
        if self.profile:
            self.profile.settle(len(batch), seconds)
        return stacks

    def last_stacks(self) -> dict[str, NDArray[Any]]:
        """Like `finish`, in the form of `stacks`."""
        missing = -self._fed % self._engine.period
        stacks = self._expect(self._fed + missing)
        if missing:
            self._engine.pad(missing)
        left, self._done, self._stopped = self._fed - self._done, self._fed, "has finished"
        return {name: stacks[name][: left // stage.period] for name, stage in self._stages.items()}

    def rewind(self) -> None:
        """Forgets all frames so far, to take another recording."""
        self._engine.rewind()
        self._infos, self._fed, self._done, self._stopped = [], 0, 0, ""

    def close(self) -> None:
        self._stopped = "is closed"
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _expect(self, until: int) -> dict[str, NDArray[Any]]:
        items: dict[Stage, NDArray[Any]] = {}
        for stage, outlet in self._outlets.items():
            count = (until - self._done) // stage.period
            items[stage] = self._memory.take((count, *_shape(stage)), stage.dtype)
            outlet.expect(self._done // stage.period, items[stage])
        return {name: items[stage] for name, stage in self._stages.items()}

    def _results(self, first: int, stacks: Mapping[str, NDArray[Any]]) -> list[Result]:
        results = [Result() for _ in range(self._done - first)]
        for result, info in zip(results, self._infos, strict=False):
            result.info = info
        del self._infos[: len(results)]
        for name, stack in stacks.items():
            period = self._stages[name].period  # An item belongs to the last of its frames.
            items: Sequence[Any] = stack.tolist() if stack.ndim == 1 else list(stack)
            for result, item in zip(results[period - 1 :: period], items, strict=True):
                result[name] = item
        return results


def _shape(stage: Stage) -> tuple[int, ...]:
    return () if stage.shape == (1,) else stage.shape
