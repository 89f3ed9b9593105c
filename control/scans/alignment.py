"""Autofocus, and setting the angle on the flank of the film's resonance."""

# pyright: reportUnknownVariableType=false, reportUnknownMemberType=false
# pyright: reportUnknownArgumentType=false

import math
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from typing import Any, Literal

import numpy as np

from ...devices import Amount, Quantity, StrettoError, difference, magnitude
from .asking import search
from .blocks import lock, rig_of, stash
from .optimisers import Objective, Optimum, budget_of, stay_blind
from .sweeps import whole, within
from .visits import Visits, columns, load, visiting

DARK = 0.005
"""Below this share of full scale, an image is mostly noise."""
OVEREXPOSED = 0.02
"""The share of saturated pixels above which brightness no longer follows the light."""
REPEATS = 4
"""Further readings at the sharpest place of a survey, which show the noise."""
_NO_LIGHT = "the image is dark; switch the light on, or raise the exposure"


async def autofocus(
    position: Any,
    reach: Amount,
    *,
    sharpness: Any = None,
    points: int = 21,
    budget: int | Amount = 40,
    settle: Amount = "0 s",
    average: int = 1,
) -> Optimum:
    """Moves to the sharpest image within `reach` to either side: `autofocus(position, "30 um")`.

    It looks at so many `points`, and closes in on the best. Without a clear peak it goes back and
    raises. `sharpness` is a parameter or function to use in place of `rig.image.sharpness`.
    """
    rig, half = rig_of("autofocus", [position]), abs(difference(reach, position.unit))
    whole(f"with a budget of {budget}, points", points, 5, budget_of(budget)[0] - REPEATS)
    ends = (Quantity(side * half, position.unit) for side in (-1, 1))
    span = within(position, *ends, relative=True)
    read = columns([rig.image.sharpness, rig.image.brightness] if sharpness is None else sharpness)
    async with visiting("autofocus", "optimiser", [span], read, settle, average) as visits:
        objective = Objective(visits, next(iter(read)), -1, budget)
        costs = await objective.survey(points)
        if objective.blind:
            return await stay_blind(visits, position.rig, [position])
        (best,) = objective.best  # A hair's breadth apart, since no place is measured twice.
        again = [await objective.cost(abs(best - 1e-8 * n)) for n in range(1 + REPEATS)]
        if len(repeats := [cost for cost in again if cost is not None]) < len(again):
            raise await visits.give_up(f"the budget of {budget} ran out during the survey")
        if sharpness is None and max(visits.column(rig.image.brightness.name)) < DARK:
            raise await visits.give_up(_NO_LIGHT)
        if trouble := _lack_of_peak(costs, repeats):
            raise await visits.give_up(f"within {reach} to either side, {trouble}")
        converged = await objective.close_in(1 / (points - 1), 0.05 / points)
        return await objective.end_at(await _summit(objective), converged)


async def _summit(objective: Objective) -> tuple[float, ...]:
    """The top of a parabola through the highest points, unless that proves to be worse.

    A peak is flat at its top, so noise decides which single point there reads highest.
    """
    places, heights = np.array([(x, -cost) for (x,), cost in objective.costs.items()]).T
    high = heights > heights.max() - 0.4 * np.ptp(heights)
    if high.sum() >= 5:
        bend, slope, _ = np.polyfit(places[high] - objective.best[0], heights[high], 2)
        top = round(float(objective.best[0] - slope / (2 * bend)), 12) if bend < 0 else math.nan
        if places[high].min() < top < places[high].max():
            cost, nearby = await objective.cost(top), heights[-6:]
            if cost is not None and -cost >= nearby.mean() - 4 * nearby.std():
                return (top,)
    return objective.best


def _lack_of_peak(costs: Sequence[float], repeats: Sequence[float]) -> str:
    """Judges a survey by how much the readings at its best place vary."""
    if np.median(costs) - np.mean(repeats) <= 5 * np.std(repeats, ddof=1):
        return "no place is clearly sharpest; try another reach, more points, or `average`"
    if (best := int(np.argmin(costs))) in (0, len(costs) - 1):
        return (
            f"the {'upper' if best else 'lower'} end is sharpest; move that way, or reach further"
        )
    return ""


async def set_angle(
    angle: Any,
    low: Amount,
    high: Amount,
    *,
    reflectivity: Amount = 0.3,
    side: Literal["below", "above"] = "below",
    relative: bool = False,
    points: int = 41,
    settle: Amount = "0 s",
    average: int = 3,
    image: Any = None,
) -> Optimum:
    """Turns to where the resonance's flank has a reflectivity, on one `side` of its minimum.

    The brightest angle between `low` and `high` counts as a reflectivity of 1, so the range must
    reach off the resonance. The exposure is shortened as needed meanwhile, and then put back.
    """
    await load("scipy.optimize")
    from scipy.optimize import brentq

    rig, target = rig_of("set_angle", [angle]), magnitude(reflectivity, "")
    if not 0 < target < 1:
        raise StrettoError(
            f"reflectivity must lie between 0 and 1, as 0.3 does, not {reflectivity}"
        )
    if side not in ("below", "above"):
        raise StrettoError(f"side must be 'below' or 'above', not {side!r}")
    span, image = within(angle, low, high, relative=relative), image or rig.image
    whole("points", points, 5, 10_000)
    exposure = getattr(rig[await image.camera.get()], "exposure", None)
    read = {"brightness": image.brightness, "saturated": image.saturated}
    async with AsyncExitStack() as stack:
        if exposure is not None:
            read["exposure"] = exposure
            await stack.enter_async_context(lock(exposure, name="set_angle"))
            await stack.enter_async_context(stash(exposure))
        visits = await stack.enter_async_context(
            visiting("set_angle", "optimiser", [span], read, settle, average)
        )
        lights: dict[float, float] = {}

        async def light_at(place: float) -> float:
            if place not in lights:
                lights[place] = await _light(visits, place, exposure)
            return lights[place]

        first, last = visits.plan.axes[0].values
        places: list[float] = np.linspace(first, last, points).tolist()
        curve = [await light_at(place) for place in places]
        if math.isnan(curve[0]):
            return await stay_blind(visits, rig, [angle])
        if max(visits.column("brightness")) < DARK:
            raise await visits.give_up(_NO_LIGHT)
        full = max(curve)
        if isinstance(ends := _flank([light / full for light in curve], target, side), str):
            raise await visits.give_up(f"between {low} and {high}, {ends}")

        async def excess(place: float) -> float:
            return await light_at(place) / full - target

        def run(function: Callable[[float], float]) -> Any:
            step = places[1] - places[0]
            a, b = (places[end] for end in ends)
            return brentq(function, a, b, xtol=step / 100, maxiter=12, disp=False)

        found = float(await search(run, excess) or 0)
        reached = await light_at(found) / full
        await visits.finish([found])
    return Optimum({angle.name: Quantity(found, angle.unit)}, reached, len(visits.points), True)


async def _light(visits: Visits, place: float, exposure: Any) -> float:
    """The brightness for each unit of exposure, from frames that are not overexposed."""
    while (seen := await visits.take([place]))["saturated"] > OVEREXPOSED:
        if exposure is None or seen["exposure"] / 2 < max(float(exposure.limits[0]), 1e-9):
            raise await visits.give_up("the image is overexposed; lower the laser's power")
        await exposure.set(Quantity(seen["exposure"] / 2, exposure.unit))
    return seen["brightness"] / seen.get("exposure", 1)


def _flank(curve: Sequence[float], target: float, side: str) -> tuple[int, int] | str:
    """The neighbours between which the curve, from its minimum on, reaches `target`; or why not."""
    bottom, top, steps = int(np.argmin(curve)), int(np.argmax(curve)), np.abs(np.diff(curve))
    if curve[bottom] >= target:
        return (
            f"the reflectivity falls only to {curve[bottom]:.2f}; "
            "ask for more than that, or try another range or more points"
        )
    if top in (0, len(curve) - 1) and steps[-1 if top else 0] > 0.1 * steps.max():
        return "the brightness does not level off, so full reflection is unknown; widen the range"
    way = -1 if side == "below" else 1
    for index in range(bottom + way, len(curve) if way > 0 else -1, way):
        if curve[index] >= target:
            return index - way, index
    return f"the reflectivity does not reach {target:g} {side} the minimum; widen the range"
