"""Sinks that run a kernel only at listed places, and bring back only those results."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from .kernel import Kernel
from .stage import Run, Stage, Tap, Wiring


class Sparse(Kernel):
    """Gives each entry of `listing` to one work group, which fills `records`: so many, of so many floats.

    An item of `listing` is rows of four ints. The first row starts with the number of rows that
    follow; where that is more than fit, the item has overflowed and counts as empty. The kernel
    finds its row at `ENTRY`, with the item's index in `ITEM`, and its records at `RECORD(n)`.
    `function` gets each item's number of entries as listed, and all records, item by item.
    """

    def __init__(
        self,
        name: str,
        source: str,
        listing: Stage,
        inputs: Mapping[str, Stage | Tap],
        records: tuple[int, int],
        function: Callable[[NDArray[np.int32], NDArray[np.float32]], None],
        *,
        defines: Mapping[str, object],
        scalars: Mapping[str, float] | None = None,
    ) -> None:
        defines = {
            **defines,
            "ENTRY": "vload4(jobs[get_group_id(0)].y, AT(listing, ITEM))",
            "RECORD(n)": f"(records + (get_group_id(0) * {records[0]} + (n)) * {records[1]})",
        }
        # Here a group's item comes from its job, not from its place in the launch.
        source = (
            '#pragma push_macro("ITEM")\n#undef ITEM\n'
            "#define ITEM (first_item + jobs[get_group_id(0)].x)\n"
            f'{source}\n#pragma pop_macro("ITEM")'
        )
        inputs = {"listing": listing, **inputs}
        super().__init__(
            name, source, inputs, (), defines=defines, scalars=scalars, team=True, halo=None
        )
        self._listing, self._records, self._function = listing, records, function

    def _extra(self) -> Sequence[str]:
        return ("global const int2 *jobs", "global float *records")

    def bind(self, wiring: Wiring) -> Run:
        kernel, lasting = self._with_arguments(wiring)
        queue, team, listing = wiring.queue, wiring.team, wiring.streams[self._listing]
        buffers: list[cl.Buffer] = []

        def launch(first: int, counts: NDArray[np.int32], records: NDArray[np.float32]) -> None:
            items = np.repeat(np.arange(len(counts)), counts)
            rows = np.arange(len(items)) - (np.cumsum(counts) - counts)[items] + 1
            jobs = np.stack([items, rows], axis=1, dtype=np.int32)
            if not buffers or buffers[0].size < jobs.nbytes:
                flags = cl.mem_flags.READ_WRITE
                buffers[:] = [
                    cl.Buffer(queue.context, flags, 2 * a.nbytes) for a in (jobs, records)
                ]
                kernel.set_arg(lasting, buffers[0])
                kernel.set_arg(lasting + 1, buffers[1])
            kernel.set_arg(0, np.int64(first))
            sent = cl.enqueue_copy(queue, buffers[0], jobs, is_blocking=False)
            cl.enqueue_nd_range_kernel(queue, kernel, (team * len(jobs), 1, 1), (team, 1, 1))
            cl.enqueue_copy(queue, records, buffers[1], wait_for=[sent])

        def run(first: int, count: int) -> None:
            listed = listing.read(queue, first, count)[:, 0, 0]
            counts = np.where(listed < listing.shape[0], listed, 0)
            records = np.empty((int(counts.sum()), *self._records), np.float32)
            if len(records):
                launch(first, counts, records)
            self._function(listed, records)

        launch(0, np.ones(1, np.int32), np.empty((1, *self._records), np.float32))  # As in Kernel.
        return run
