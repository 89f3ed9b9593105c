"""Scans as a run keeps them, in events, and as labelled arrays."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .journal import Journal

if TYPE_CHECKING:
    from xarray import Dataset


@dataclass
class ScanRecord:
    """A scan's plan, as its "scan" event has it, and the points so far."""

    plan: dict[str, Any]
    points: list[Sequence[Any]] = field(default_factory=list[Sequence[Any]])
    """The time, the place and the values of each."""
    outcome: str = "unfinished"

    def labelled(self) -> "Dataset":
        """A grid has a dimension an axis, and NaN where no point was taken. A list has one."""
        from xarray import Dataset

        plan, axes = self.plan, self.plan["axes"]
        times, places, rows = ([point[i] for point in self.points] for i in range(3))
        if plan["layout"] == "grid":
            dims = [axis["name"] for axis in axes]
            shape = [len(axis["values"]) for axis in axes]
            coords = {a["name"]: (a["name"], a["values"], {"units": a["unit"]}) for a in axes}
        else:
            dims, shape = [axes[0]["name"] if len(axes) == 1 else "point"], [len(places)]
            coords = {
                axis["name"]: (dims, [place[i] for place in places], {"units": axis["unit"]})
                for i, axis in enumerate(axes)
            }

        def variable(values: list[Any], unit: str) -> Any:
            array = _padded(values, shape)
            inner = [f"value_{size}_{n}" for n, size in enumerate(array.shape[len(shape) :])]
            return [*dims, *inner], array, {"units": unit}

        variables = {
            name: variable([row[i] for row in rows], unit or "")
            for i, (name, unit) in enumerate(plan["readings"].items())
        }
        attrs = {"name": plan["name"], "outcome": self.outcome, "points": len(places)}
        data = Dataset(variables, coords | {"time": variable(times, "s")}, attrs)
        return data.sortby(dims[0]) if plan["layout"] == "adaptive" and len(axes) == 1 else data


def gather_scans(events: Iterable[tuple[float, str, dict[str, Any]]]) -> "list[Dataset]":
    """The scans among events, each given as its time, kind and data, in order of their start."""
    records: list[ScanRecord] = []
    latest: dict[int, ScanRecord] = {}  # a resumed run counts its scans from 0 again
    for time, kind, data in events:
        if kind == "scan":
            latest[data["scan"]] = record = ScanRecord(data["plan"])
            records.append(record)
        elif kind in ("point", "scan end") and (record := latest.get(data["scan"])):
            if kind == "point":
                record.points.append((time, data["at"], data["values"]))
                if "units" in data:
                    record.plan = record.plan | {"readings": data["units"]}
            else:
                record.outcome = data["outcome"]
    return [record.labelled() for record in records]


def read_scans(journal: Journal) -> "list[Dataset]":
    statement = (
        "SELECT time, kind, data FROM events WHERE source = 'scans' "
        "AND kind IN ('scan', 'point', 'scan end') ORDER BY rowid"
    )
    with journal.query(statement) as rows:
        return gather_scans((time, kind, json.loads(data)) for time, kind, data in rows)


def _padded(values: list[Any], shape: list[int]) -> NDArray[Any]:
    """The first values of an array of this shape. What is not a number stays as it is."""
    try:
        taken = np.array(values, float)
    except (TypeError, ValueError):
        taken = np.fromiter(values, object)
    if any(type(value) is str for value in values):  # such as a valve's port "2"
        taken = np.fromiter(values, object)
    whole = np.full((math.prod(shape), *taken.shape[1:]), np.nan, taken.dtype)
    whole[: len(taken)] = taken
    return whole.reshape(*shape, *taken.shape[1:])
