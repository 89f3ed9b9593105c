"""What a stage declares: its inputs and how far back it reads them, and its output."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import DTypeLike

from ...acquisition import StrettoError
from .stream import Stream

LANES = 8
"""Kernels work on vectors of this many pixels, so planes of floats are a multiple of it wide."""

Run = Callable[[int, int], None]
"""Produces a stage's items, given the first one's index and their number."""


class Tap(NamedTuple):
    """An input, and how many of its earlier items are read besides the current ones."""

    stage: "Stage"
    history: int = 0


@dataclass(frozen=True)
class Wiring:
    """What a graph gives its stages to run with."""

    queue: cl.CommandQueue
    streams: Mapping["Stage", Stream]
    kernels: Mapping["Stage", cl.Kernel]
    team: int
    """The work items in a group: 1 on a CPU, where each takes a whole row."""


class Stage:
    """A step that gives one item, an array of `shape`, for every `period` frames.

    An item depends only on its inputs' current items and declared history, and a pixel only on
    those within `halo` of it (None: the whole frame). So batch sizes cannot change a result.
    """

    def __init__(
        self,
        name: str,
        inputs: Sequence["Stage | Tap"],
        shape: tuple[int, ...],
        dtype: DTypeLike = np.float32,
        *,
        period: int | None = None,
        halo: int | None = 0,
    ) -> None:
        self.name = name
        self.inputs = [tap if isinstance(tap, Tap) else Tap(tap) for tap in inputs]
        self.shape = shape
        self.dtype = np.dtype(dtype)
        self.period: int = period or max((tap.stage.period for tap in self.inputs), default=1)
        self.halo = halo
        for stage, _ in self.inputs:
            if not stage.shape:
                raise StrettoError(f"Stage {name!r} reads {stage.name!r}, which has no output.")
            if self.period % stage.period:
                raise StrettoError(
                    f"Stage {name!r} runs every {self.period} frames, "
                    f"which is no multiple of the {stage.period} of its input {stage.name!r}."
                )

    def past(self, items: int) -> Tap:
        """This stage as an input of which `items` earlier items are read too."""
        return Tap(self, items)

    def code(self) -> str:
        """The OpenCL source of this stage's kernel, if it has one."""
        return ""

    def bind(self, wiring: Wiring) -> Run:
        raise NotImplementedError


class Source(Stage):
    """The frames that a graph is fed. Types that kernels lack arrive as float32."""

    def __init__(self, shape: tuple[int, int], dtype: DTypeLike) -> None:
        given = np.dtype(dtype)
        if given.kind not in "buif":
            raise StrettoError(f"Frames of type {given} cannot be processed: pixels must be real.")
        native = given.kind in "ui" and given.itemsize <= 4
        super().__init__("frames", [], shape, given.newbyteorder("=") if native else np.float32)
