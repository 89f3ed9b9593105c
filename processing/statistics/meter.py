"""How bright frames are, for tuning the exposure."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ...acquisition import Batch
from ..graph import Engine, Host, Source
from ..opencl import Runtime
from ..opencl import runtime as best_runtime
from .counting import bin_counts

_LEVELS = 4096
_SAMPLES = 32_768
_SPECKS = 0.02  # This share of the field may be overexposed without counting as its bright parts.
_SATURATED = 0.998


class FrameStatistics(NamedTuple):
    """Levels are fractions of full scale."""

    mean: float
    bright: float
    """The level that all but the brightest 2 % of the pixels stay under."""
    saturated: float
    """The share of pixels at full scale."""


class Meter:
    """Takes the histogram of an even sample of each frame's pixels."""

    def __init__(
        self,
        shape: tuple[int, int],
        dtype: DTypeLike,
        full_scale: float,
        runtime: Runtime | None = None,
    ) -> None:
        stride = max(math.prod(shape) // _SAMPLES, 1)
        while math.gcd(stride, shape[1]) > 1:  # Otherwise some columns would never be seen.
            stride += 1
        histogram = bin_counts(
            "histogram",
            "return (int)CLAMP(pixel * per_count + 0.5f, 0.0f, bins - 1.0f);",
            Source(shape, dtype),
            _LEVELS,
            scalars={"per_count": (_LEVELS - 1) / full_scale},
            stride=stride,
        )
        self._results: list[FrameStatistics] = []
        sink = Host("statistics", self._summarise, [histogram])
        self._graph = Engine([sink], runtime or best_runtime(), chunk=1)

    def measure(self, batch: Batch) -> list[FrameStatistics]:
        self._results = []
        self._graph.feed(batch)
        self._graph.drain()
        return self._results

    def close(self) -> None:
        self._graph.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _summarise(self, histograms: NDArray[np.int32]) -> None:
        levels = np.linspace(0, 1, _LEVELS)
        for shares in histograms / histograms.sum(axis=1, keepdims=True):
            bright = levels[np.searchsorted(np.cumsum(shares), 1 - _SPECKS)]
            saturated = shares[levels >= _SATURATED].sum()
            self._results.append(
                FrameStatistics(float(shares @ levels), float(bright), float(saturated))
            )
