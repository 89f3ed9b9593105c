"""Searches for the settings that give the highest or lowest reading, with SciPy."""

# pyright: reportUnknownVariableType=false, reportUnknownMemberType=false

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import trio
from numpy.typing import NDArray

from ...devices import Amount, Quantity, StrettoError, magnitude, quantity
from .asking import search
from .sweeps import Sweep, whole
from .visits import Visits, columns, visiting

METHODS = ("nelder-mead", "powell", "cobyla", "cobyqa", "l-bfgs-b", "tnc", "slsqp")
_WORST = 1e30


@dataclass(frozen=True)
class Optimum:
    """Where a search has left the rig."""

    at: dict[str, Quantity]
    """The value of each setting, by its name."""
    value: Any
    """What was read there."""
    points: int
    converged: bool
    """False if the budget ran out first."""

    def __repr__(self) -> str:
        place = ", ".join(f"{name} = {value:.6g}" for name, value in self.at.items())
        spent = "" if self.converged else ", when the budget ran out"
        return f"{self.value:.4g} at {place}, after {self.points} points{spent}"


class Objective:
    """Measures places that are scaled to reach from 0 to 1, within a budget. Lower is better."""

    def __init__(self, visits: Visits, name: str, sign: float, budget: int | Amount) -> None:
        self.visits, self.name, self._sign = visits, name, sign
        self._low, self._high = np.array([axis.values for axis in visits.plan.axes]).T
        self._points, self._seconds = budget_of(budget)
        self.costs: dict[tuple[float, ...], float] = {}

    def place(self, scaled: Any) -> list[float]:
        spans = self._high - self._low
        places = zip(self._low + np.asarray(scaled) * spans, spans, strict=True)
        place = [round(x, 9 - int(math.log10(span))) for x, span in places]  # 0, and not 2e-12
        return self.visits.reachable(place)

    def scaled(self, place: Sequence[float]) -> NDArray[Any]:
        return np.clip((np.asarray(place) - self._low) / (self._high - self._low), 0, 1)

    async def cost(self, scaled: Any) -> float | None:
        """None once the budget is spent. No place is measured twice."""
        key = tuple(np.clip(np.atleast_1d(scaled), 0, 1).round(12).tolist())
        if key not in self.costs:
            timed = self.costs and self._seconds < math.inf
            late = timed and await self.visits.elapsed() > self._seconds
            if late or len(self.visits.points) >= self._points or np.isnan(key).any():
                return None
            read = (await self.visits.take(self.place(key)))[self.name]
            value = self._sign * self.visits.number(self.name, read)
            self.costs[key] = value if math.isfinite(value) else _WORST
        await trio.lowlevel.checkpoint()
        return self.costs[key]

    @property
    def best(self) -> tuple[float, ...]:
        return min(self.costs, key=self.costs.__getitem__)

    @property
    def blind(self) -> bool:
        """Whether no point has given a number."""
        return min(self.costs.values()) == _WORST

    async def survey(self, points: int) -> list[float]:
        """The costs at evenly spaced places of a single axis, as far as the budget goes."""
        costs = [await self.cost(x) for x in np.linspace(0, 1, points)]
        return [cost for cost in costs if cost is not None]

    async def close_in(self, step: float, tolerance: float) -> bool:
        """Searches a single axis within a step of the best point so far."""
        from scipy.optimize import minimize_scalar

        bounds = max(self.best[0] - step, 0), min(self.best[0] + step, 1)

        def run(function: Callable[[Any], float]) -> Any:
            return minimize_scalar(function, bounds=bounds, options={"xatol": tolerance})

        return await search(run, self.cost) is not None

    async def end_at(self, best: tuple[float, ...], converged: bool) -> Optimum:
        visits = self.visits
        await visits.finish(place := self.place(best))
        at = {a.name: Quantity(x, a.unit) for a, x in zip(visits.plan.axes, place, strict=True)}
        value, unit = self._sign * self.costs[best], visits.unit(self.name)
        return Optimum(at, Quantity(value, unit) if unit else value, len(visits.points), converged)


async def stay_blind(visits: Visits, rig: Any, settings: Sequence[Any]) -> Optimum:
    """Ends a search that read no number. That is a failure, except in a dry run, without images."""
    graphs = [device for device in rig if device.description.family == "graph"]
    if not (graphs and await graphs[0].state.get() == "blind"):
        raise await visits.give_up("no point gave a number")
    await visits.finish()
    at = {setting.name: await setting.get() for setting in settings}
    return Optimum(at, math.nan, len(visits.points), False)


def budget_of(budget: int | Amount) -> tuple[int, float]:
    """The points and the seconds that a search may take."""
    if isinstance(budget, str | Quantity) and quantity(budget).unit:
        return 100_000, magnitude(budget, "s")
    return whole('budget, unless it is a time such as "2 min",', budget, 1, 100_000), math.inf


async def maximise(
    read: Any,
    *ranges: Sweep,
    budget: int | Amount = 100,
    tolerance: float = 1e-3,
    method: str | None = None,
    settle: Amount = "0 s",
    average: int = 1,
    name: str = "maximise",
) -> Optimum:
    """Moves settings to where a parameter or function is highest, and leaves them there.

    `await maximise(rig.image.brightness, within(rig.stage.position, "-5 um", "5 um"))`

    `budget` is a number of points, or a time. `tolerance` is a share of each range. `method` is
    one of those of `scipy.optimize.minimize` that take bounds.
    """
    return await _optimise(-1, read, ranges, budget, tolerance, method, settle, average, name)


async def minimise(
    read: Any,
    *ranges: Sweep,
    budget: int | Amount = 100,
    tolerance: float = 1e-3,
    method: str | None = None,
    settle: Amount = "0 s",
    average: int = 1,
    name: str = "minimise",
) -> Optimum:
    """Like `maximise`, for the lowest value."""
    return await _optimise(1, read, ranges, budget, tolerance, method, settle, average, name)


async def _optimise(
    sign: float,
    read: Any,
    ranges: Sequence[Sweep],
    budget: int | Amount,
    tolerance: float,
    method: str | None,
    settle: Amount,
    average: int,
    name: str,
) -> Optimum:
    points, _ = budget_of(budget)
    if method is not None and str(method).lower() not in METHODS:
        raise StrettoError(f"{method!r} is not one of the methods {', '.join(METHODS)}")
    if not 0 < magnitude(tolerance, "") < 1:
        raise StrettoError(f"tolerance is a share of each range, so it cannot be {tolerance}")
    for each in ranges:
        if not (isinstance(each, Sweep) and len(each.values) == 2 and np.diff(each.values) > 0):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise StrettoError(f"{name} takes ranges, as `within(rig.stage.position, low, high)`")
    goal = next(iter(columns(read, [each.setting.name for each in ranges])))
    async with visiting(name, "optimiser", ranges, read, settle, average) as visits:
        objective = Objective(visits, goal, sign, budget)
        start = objective.scaled([float(await each.setting.get()) for each in ranges])
        await objective.cost(start)  # so that it never ends worse than it began
        if len(ranges) == 1 and method is None:
            coarse = min(max(points // 2, 3), 21)
            await objective.survey(coarse)
            converged = await objective.close_in(1 / (coarse - 1), tolerance)
        else:
            result = await search(_minimiser(start, method, tolerance), objective.cost)
            converged = result is not None
        if objective.blind:
            settings = [each.setting for each in ranges]
            return await stay_blind(visits, settings[0].rig, settings)
        return await objective.end_at(objective.best, converged)


def _minimiser(start: NDArray[Any], method: str | None, tolerance: float) -> Callable[[Any], Any]:
    from scipy.optimize import minimize

    def nelder_mead(function: Callable[[Any], float]) -> Any:
        # Bounds would flatten the simplex against a wall, where it stays. A cosine has no walls.
        first = np.arccos(1 - 2 * start) / np.pi
        simplex = np.vstack([first, first + np.diag(np.where(first < 0.5, 0.2, -0.2))])
        ends = {"xatol": tolerance, "fatol": math.inf, "maxiter": 10**5}

        def unfolded(place: NDArray[Any]) -> float:
            return function((1 - np.cos(np.pi * place)) / 2)

        return minimize(unfolded, first, method=name, options={"initial_simplex": simplex} | ends)

    def bounded(function: Callable[[Any], float]) -> Any:
        # SciPy's own first steps and differences suit no range from 0 to 1 and no instrument.
        options = {
            "powell": {"xtol": tolerance},
            "cobyla": {"rhobeg": 0.25, "tol": tolerance},
            "cobyqa": {"initial_tr_radius": 0.25, "final_tr_radius": tolerance},
        }.get(name, {"eps": tolerance})
        return minimize(function, start, method=name, bounds=[(0, 1)] * len(start), options=options)

    name = (method or "nelder-mead").lower()
    return nelder_mead if name == "nelder-mead" else bounded
