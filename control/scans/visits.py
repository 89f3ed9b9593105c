"""An open scan in the user's process: takes points, with the user's own functions if any."""

import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

import msgspec
import numpy as np
import trio

from ...devices import Amount, Quantity, StrettoError, magnitude, nearest_step, plain, quantity
from .blocks import is_parameter, lock
from .device import Point, mean
from .plan import Layout, Plan
from .sweeps import Sweep, whole

if TYPE_CHECKING:
    from xarray import Dataset


class Visits:
    """The points of one scan."""

    def __init__(
        self, rig: Any, plan: Plan, functions: Mapping[str, Callable[[], Any]], steps: list[float]
    ) -> None:
        self.plan, self._steps = plan, steps
        self.points: list[Point] = []
        self._scans, self._functions = rig.scans, functions
        self._units = dict(plan.readings)

    def reachable(self, place: Sequence[float]) -> list[float]:
        """The nearest place that the axes span and the instruments can hold."""
        return [
            nearest_step(float(value), step, min(axis.values), max(axis.values))
            for value, step, axis in zip(place, self._steps, self.plan.axes, strict=True)
        ]

    async def take_planned(self) -> None:
        if self._functions:
            for place in self.plan.places():
                await self.take(place)
        else:
            self.points += await self._scans.take()

    async def take(self, place: Sequence[float]) -> dict[str, Any]:
        """Moves, measures and stores. Returns what was read, by name."""
        place = [float(value) for value in place]
        point = None if self._functions else (await self._scans.take(place))[0]
        while point is None:
            values = await self._scans.visit(place)
            for name, function in self._functions.items():
                results = [await self._call(name, function) for _ in range(self.plan.average)]
                values.append(results[0] if len(results) == 1 else mean(results))
            point = await self._scans.store(place, values, dict(self._units))
        self.points.append(point)
        return dict(zip(self._units, point[2], strict=True))

    async def finish(self, place: Sequence[float] | None = None) -> None:
        """Ends at a place, or else back at the start."""
        await self._scans.finish(None if place is None else [float(value) for value in place])

    async def elapsed(self) -> float:
        """The seconds since it began, not counting pauses."""
        return await self._scans.elapsed()

    async def give_up(self, why: str) -> StrettoError:
        """Goes back to the start, and returns the error to raise."""
        await self._scans.finish(None, "failed")
        names = " and ".join(axis.name for axis in self.plan.axes)
        return StrettoError(f"{self.plan.name}: {why}. {names} went back to the start.")

    def column(self, name: str) -> list[float]:
        """The numbers of one reading so far, with NaN where it had none."""
        index = list(self._units).index(name)
        return [self.number(name, point[2][index]) for point in self.points]

    def number(self, name: str, value: Any) -> float:
        if not isinstance(value, int | float | None):
            raise StrettoError(f"{self.plan.name}: {name} must be a number, not {value!r:.60}")
        return np.nan if value is None else float(value)

    def unit(self, name: str) -> str:
        return self._units[name] or ""

    def labelled(self) -> "Dataset":
        plan = msgspec.to_builtins(self.plan) | {"readings": self._units}
        return labelled(plan, self.points, "completed")

    async def _call(self, name: str, function: Callable[[], Any]) -> Any:
        result = function()
        result = await result if inspect.isawaitable(result) else result
        if isinstance(result, Quantity) or hasattr(result, "units"):
            unit = self._units[name] = self._units[name] or quantity(result).unit
            given = quantity(result)
            return given.magnitude if given.unit == unit else magnitude(given, unit)
        return plain(result)


async def load(module: str) -> None:
    """Imports in a thread, since reactions, and under `open_rig` interlocks, share this loop."""
    if module not in sys.modules:
        await trio.to_thread.run_sync(import_module, module)


def labelled(plan: dict[str, Any], points: list[Any], outcome: str) -> "Dataset":
    from ...acquisition.runs.scans import ScanRecord

    return ScanRecord(plan, points, outcome).labelled()


def columns(read: Any, taken: Sequence[str] = ()) -> dict[str, Any]:
    """Names each parameter or function that is to be read."""
    if isinstance(read, Mapping):
        pairs = list(cast(Mapping[Any, Any], read).items())
    else:
        things = cast(Sequence[Any], read) if isinstance(read, list | tuple) else [read]
        pairs = [(None, thing) for thing in things]
    named: dict[str, Any] = {}
    for name, thing in pairs:
        thing = thing.rig[thing.name] if getattr(thing, "verb", "") == "get" else thing
        if is_parameter(thing):
            name = name or thing.name + ".read" * (thing.name in taken)
        elif callable(thing):
            name = name or getattr(thing, "__name__", "<lambda>").replace("<lambda>", "value")
        else:
            raise StrettoError(
                f"{thing!r:.80} cannot be read: give a parameter, such as rig.image.brightness, "
                "or a function without arguments"
            )
        if name in named or name in (*taken, "time", "point"):
            raise StrettoError(f"the name {name!r} is taken; give names, as read={{'a': ...}}")
        named[str(name)] = thing
    if not named:
        raise StrettoError("there is nothing to read at each point")
    return named


@asynccontextmanager
async def visiting(
    name: str,
    layout: Layout,
    sweeps: Sequence[Sweep],
    read: Any,
    settle: Amount,
    average: int,
) -> AsyncGenerator[Visits]:
    """Locks the devices, and has the rig check the plan and store its points."""
    if not sweeps or not all(isinstance(cast(object, sweep), Sweep) for sweep in sweeps):
        maker = "within" if layout == "optimiser" else "sweep"
        raise StrettoError(f"{name} needs what to move, as `{maker}(rig.stage.position, ...)`")
    moved = [sweep.setting.name for sweep in sweeps]
    if len(set(moved)) < len(moved):
        raise StrettoError(f"{name} was given a setting twice: {', '.join(moved)}")
    if (seconds := magnitude(settle, "s")) < 0:
        raise StrettoError(f"settle cannot be negative, as {settle} is")
    average = whole("average", average, 1, 100_000)
    named = columns(read, moved)
    parameters = {key: thing for key, thing in named.items() if is_parameter(thing)}
    functions = {key: thing for key, thing in named.items() if key not in parameters}
    units = {key: thing.unit for key, thing in parameters.items()} | dict.fromkeys(functions)
    rig = sweeps[0].setting.rig
    await load("scipy.optimize" if layout == "optimiser" else "xarray")
    async with lock(*(sweep.setting.device for sweep in sweeps), name=name):
        axes = [await sweep.axis() for sweep in sweeps]
        sources = [thing.name for thing in parameters.values()]
        plan = Plan(name, layout, axes, units, sources, seconds, average)
        async with rig.scans.scanning(msgspec.to_builtins(plan)):
            yield Visits(rig, plan, functions, [sweep.setting.step for sweep in sweeps])
