"""`scan`: a grid, a list of points, or a grid that is refined where the reading changes."""

import math
from typing import TYPE_CHECKING, Any

from ...devices import Amount, StrettoError
from . import plan, refining
from .sweeps import Sweep, whole
from .visits import columns, labelled, load, visiting

if TYPE_CHECKING:
    from xarray import Dataset


async def scan(
    *sweeps: Sweep,
    read: Any,
    paired: bool = False,
    refine: int = 0,
    settle: Amount = "0 s",
    average: int = 1,
    stay: bool = False,
    name: str = "scan",
) -> "Dataset":
    """Reads parameters or functions at each point of a grid, and returns an xarray Dataset.

    `await scan(sweep(rig.stage.position, "-5 um", "5 um", 11), read=rig.image.sharpness)`

    `paired` steps the sweeps together, as a list of points. `refine` adds so many points where
    the first reading changes most. Afterwards the settings go back, unless they are to `stay`.
    """
    sizes = [len(getattr(sweep, "values", ())) for sweep in sweeps]
    if paired and len(set(sizes)) > 1:
        raise StrettoError(f"paired sweeps need equally many values, but have {sizes}")
    total = max(sizes, default=0) if paired else math.prod(sizes)
    if total > plan.MAX_POINTS:
        raise StrettoError(f"a scan can have {plan.MAX_POINTS:,} points, not {total:,}")
    if whole("refine", refine, 0, refining.MAX_POINTS):
        if paired or any(len(set(sweep.values)) < 2 for sweep in sweeps):
            raise StrettoError("refine needs a grid with at least two values on each axis")
        whole("a refined scan's number of points", total + refine, 2, refining.MAX_POINTS)
    layout = "list" if paired else "adaptive" if refine else "grid"
    if refine and len(sweeps) > 1:
        await load("scipy.spatial")
    async with visiting(name, layout, sweeps, read, settle, average) as visits:
        await visits.take_planned()
        guide = next(iter(columns(read, [axis.name for axis in visits.plan.axes])))
        for _ in range(refine):
            places = [list(point[1]) for point in visits.points]
            wanted = map(visits.reachable, refining.next_places(places, visits.column(guide)))
            if not (place := next((each for each in wanted if each not in places), None)):
                break  # The instruments have no finer steps.
            await visits.take(place)
        await visits.finish(visits.points[-1][1] if stay else None)
    return visits.labelled()


async def latest_scan(rig: Any) -> "Dataset":
    """The scan or optimisation that began last, with the points that it has so far."""
    await load("xarray")
    return labelled(*await rig.scans.latest())
