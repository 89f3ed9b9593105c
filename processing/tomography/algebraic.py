"""SIRT and SART: the slice is corrected until its projections match the measured ones."""

import math
from collections.abc import Iterator

import numpy as np
import pyopencl as cl

from ..graph import Constant, Kernel, Stage, source_beside
from ..graph.stage import Run, Wiring
from .backprojection import RAYS, shadow, views
from .geometry import Geometry, gaps

_PHASES = ("CORRECT", "UPDATE", "BEGIN_SMOOTHING", "SLOPES", "SMOOTH", "ADVANCE")
CORRECT, UPDATE, BEGIN_SMOOTHING, SLOPES, SMOOTH, ADVANCE = range(len(_PHASES))
_SMOOTHING_STEPS = 10
_MARGINS = 24  # Eight before the slice, and sixteen after it, as rows are read in eights.
_RELAXATION = 0.5  # Of SART. A full step leaves the noise of the last few views in the slice.


class Algebraic(Kernel):
    """SART corrects after each view, and SIRT after all, with Nesterov's momentum."""

    _extra = ("global float *work", "int4 job")

    def __init__(
        self,
        sinogram: Stage,
        geometry: Geometry,
        *,
        simultaneous: bool,
        iterations: int,
        smoothing: float,
        nonnegative: bool,
    ) -> None:
        size, columns, count = geometry.size, shadow(geometry), len(geometry.angles)
        # By the golden ratio, each view lies far from the last few.
        golden = np.argsort(np.argsort(np.arange(count) * (math.sqrt(5) - 1) / 2 % 1))
        order = gaps(geometry.angles, math.pi)[0]
        table = views(geometry, np.full(count, 1 if simultaneous else _RELAXATION))
        planes = 5 if smoothing else 2
        super().__init__(
            "sirt" if simultaneous else "sart",
            source_beside(__file__, "algebraic"),
            {
                "measured": sinogram,
                "views": Constant(table[order if simultaneous else order[golden]]),
            },
            (size, size),
            defines={
                **{name: number for number, name in enumerate(_PHASES)},
                "SIDE(size)": f"((size) + {_MARGINS})",
                "PLANES": "(strength > 0 ? 5 : 2)",
            },
            scalars={
                "shadow": len(columns),
                "start": columns.start,
                "axis": geometry.centre - columns.start,
                "strength": smoothing,
                "least": 0 if nonnegative else -math.inf,
            },
            grid=(size, -(-size // 8)),
            halo=None,
        )
        self.functions = [RAYS]
        self._floats = planes * (size + _MARGINS) ** 2 + len(columns) * count
        self._views, self._rays = count, len(columns)
        self._simultaneous, self._iterations, self._smoothing = simultaneous, iterations, smoothing

    def bind(self, wiring: Wiring) -> Run:
        kernel, arguments = self._prepare(wiring)
        queue, team, size = wiring.queue, wiring.team, self.shape[0]
        work = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 4)

        def run(first: int, count: int) -> list[cl.Event]:
            nonlocal work
            if work.size < (needed := 4 * self._floats * count):
                work = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, needed)
            events = [cl.enqueue_fill_buffer(queue, work, np.zeros(1, np.float32), 0, needed)]
            job = np.zeros(4, np.int32)
            kernel.set_args(first, *arguments, work, job)
            for job[:3] in self._jobs():
                columns, rows = (self._rays, job[2]) if job[0] == CORRECT else (size, -(-size // 8))
                grid = (1, int(rows)) if team == 1 else (-(-columns * int(rows) // team) * team, 1)
                kernel.set_arg(len(arguments) + 2, job)
                events.append(
                    cl.enqueue_nd_range_kernel(queue, kernel, (*grid, count), (team, 1, 1))
                )
            return events

        return run

    def _jobs(self) -> Iterator[tuple[int, int, int]]:
        """Each launch's phase, with the first view and their number, or the momentum's age."""
        together = self._views if self._simultaneous else 1
        for iteration in range(self._iterations):
            for first in range(0, self._views, together):
                yield from ((phase, first, together) for phase in (CORRECT, UPDATE))
            if self._smoothing:
                phases = (BEGIN_SMOOTHING, *(SLOPES, SMOOTH) * _SMOOTHING_STEPS)
                yield from ((phase, 0, 0) for phase in phases)
            yield ADVANCE, 0, iteration + 1 if self._simultaneous and iteration else 0
