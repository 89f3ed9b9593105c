"""Plots of what the devices read: over time, and in scans."""

# pyright: reportUnknownMemberType=false

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..exports.tables import Series
from .drawing import COLOUR, Plot, label, new_axes, svg, thinned, time_axis

_MOST_DOTS = 200


def trend(series: Series, first: float, last: float, restarts: Sequence[float]) -> Plot:
    """A value holds until the next, but not while the run stood. After the last, it is dotted."""
    axes = new_axes(4.7, 1.9)
    scale = time_axis(axes, first, last)
    cuts = np.searchsorted(series.times, restarts)
    for times, values in zip(
        np.split(series.times, cuts), np.split(series.values, cuts), strict=True
    ):
        x, y = thinned(times / scale, values)
        dots = "o" if len(series.times) <= 30 else ""
        axes.step(x, y, where="post", color=COLOUR["line"], linewidth=1.2, marker=dots, ms=2.5)
    if not any(restart > series.times[-1] for restart in restarts):
        held = [series.times[-1] / scale, last / scale], series.values[[-1, -1]]
        axes.plot(*held, ":", color=COLOUR["line"], linewidth=1)
    title = label(series.name, series.unit)
    return Plot(title, svg(axes, title))


def scan_plots(scan: Any, number: int) -> Iterator[Plot]:
    """One for each reading that is a number."""
    state = f"Scan {number}: {scan.attrs['points']:,} points, {scan.attrs['outcome']}."
    taken = scan["time"]
    moved = [scan[name] for name in scan.coords if name != "time"]
    for name, reading in scan.data_vars.items():
        if reading.dtype.kind != "f" or reading.dims != taken.dims or not reading.count():
            continue
        numeric = all(axis.dtype.kind in "fiu" for axis in moved)
        if numeric and len(moved) == 2:
            axes = new_axes(4.7, 3.0, right=0.95)
            y, x = moved
            if reading.ndim == 2:
                tidy = reading.sortby(list(reading.dims))
                y, x = (tidy[dim] for dim in tidy.dims)
                image = axes.pcolormesh(x, y, tidy, shading="nearest", rasterized=True)
            else:
                image = axes.scatter(x, y, 16, reading, rasterized=reading.size > _MOST_DOTS)
            axes.figure.colorbar(image, axes.inset_axes((1.03, 0, 0.04, 1)))
            axes.set(xlabel=_named(x), ylabel=_named(y))
            axes.grid(False)
        else:
            axes = new_axes(4.7, 3.0)
            along = numeric and len(moved) == 1
            order = np.argsort((moved[0] if along else taken).values.ravel(), kind="stable")
            x = moved[0].values[order] if along else np.arange(1, len(order) + 1)
            dots = "o" if len(order) <= _MOST_DOTS else ""
            points = thinned(x, reading.values.ravel()[order])
            axes.plot(*points, color=COLOUR["line"], linewidth=1.2, marker=dots, ms=3)
            axes.set_xlabel(_named(moved[0]) if along else "point")
        title = label(name, reading.attrs.get("units"))
        title = f"{scan.attrs['name']}: {title}" if scan.attrs["name"] else title
        yield Plot(title, svg(axes, title), remark=state)


def _named(axis: Any) -> str:
    return label(axis.name, axis.attrs.get("units"))
