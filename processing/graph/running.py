"""A graph that is ready for frames of one shape and pixel type, wherever it runs."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...acquisition import Batch, FrameInfo, StrettoError
from .engine import Profile, check_frames, in_order, timing
from .feeds import refuse_masked
from .nodes import as_keyword, parameter_values
from .stages import Constant, Stage

Stacks = dict[str, NDArray[Any]]
"""Each output for several frames, in one array."""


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
        device: str,
    ) -> None:
        self.outputs = {name: (_shape(stage), stage.dtype) for name, stage in outputs.items()}
        """Each output's shape and type. A reading has the shape ()."""
        self.columns = {name: stage.columns for name, stage in outputs.items() if stage.columns}
        """Those of each output that is a table."""
        self.device = device
        self.profile: Profile | None = None
        self._stages, self._parameters = outputs, parameters
        order = in_order(list(outputs.values()))
        self._source, (history, self.period) = order[0], timing(order)
        self.history = history
        """How many earlier frames a result can depend on."""
        self.lead_in = history + -history % self.period
        """That many, in whole periods."""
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

    def write(self, constant: Constant, values: NDArray[Any]) -> None:
        """Changes a constant at once, between batches."""
        raise NotImplementedError

    def set(self, /, **values: ArrayLike) -> None:
        """Changes parameters, all or none, from the next batch on. Any thread may call it."""
        changes: dict[Constant, NDArray[Any]] = {}
        for name, value in values.items():
            if not (constant := self._parameters.get(as_keyword(name))):
                known = ", ".join(self._parameters) or "none"
                raise StrettoError(f"The graph has no parameter {name!r}. It has: {known}.")
            changes[constant] = np.ascontiguousarray(parameter_values(name, value))
            if changes[constant].shape != constant.shape:
                raise StrettoError(
                    f"Parameter {name!r} is {constant}, so it cannot take shape {np.shape(value)}."
                )
        self._changes.update(changes)

    def feed(self, batch: Batch | ArrayLike) -> list[Result]:
        """The frames' results, in order. Their pixels are not needed once it returns."""
        if not isinstance(batch, Batch):
            refuse_masked(batch)
            stack = np.asarray(batch)
            stack = stack[None] if stack.ndim <= len(self._source.shape) else stack
            slots = range(len(stack))
            batch = Batch(stack, slots, [FrameInfo(self._fed + n) for n in slots])
        first = self._done
        stacks = self.stacks(batch)
        self._infos += batch.infos
        return self._results(first, stacks)

    def finish(self) -> list[Result]:
        """The last results, where some stage waits for several frames that will not come now."""
        first = self._done
        return self._results(first, self.last_stacks())

    def stacks(self, batch: Batch) -> Stacks:
        """Like `feed`, but gives each output for all the frames in one array."""
        if self._stopped:
            raise StrettoError(f"This graph {self._stopped}. Start it again for more frames.")
        check_frames(batch.memory, self._source)  # An engine may see only strips of them.
        while self._changes:
            for constant in list(self._changes):
                self.write(constant, self._changes.pop(constant))
        self._stopped = "has failed"
        stacks = self._work(batch)
        self._stopped, self._fed = "", self._fed + len(batch)
        self._done = self._fed - self._fed % self.period
        return stacks

    def last_stacks(self) -> Stacks:
        """Like `finish`, in the form of `stacks`."""
        stacks = self._pad(-self._fed % self.period)
        left, self._done, self._stopped = self._fed - self._done, self._fed, "has finished"
        return {name: stacks[name][: left // stage.period] for name, stage in self._stages.items()}

    def rewind(self) -> None:
        """Forgets all frames so far, to take another recording."""
        self._infos, self._fed, self._done, self._stopped = [], 0, 0, ""

    def close(self) -> None:
        self._stopped = "is closed"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _work(self, batch: Batch) -> Stacks:
        """The results of all the periods that these frames complete."""
        raise NotImplementedError

    def _pad(self, frames: int) -> Stacks:
        """Likewise, for frames of no particular content."""
        raise NotImplementedError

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
