"""Gathers a run's facts and plots, and fills the page with them."""

import itertools
import os
from collections.abc import Sequence
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from ..calibration import is_known
from ..exports.creating import creating
from ..exports.listing import extent, listing_of, missing_frames, protocol_of
from ..exports.tables import events, series
from ..exports.text import clock, date, legible
from ..records import Measurement
from ..runs import Run, open_run
from ..runs.journal import Journal
from .story import COURSE, TROUBLE, stretches, troubles

_MOST_ROWS = 400
_MOST_PLOTS = 16
_LONGEST = 300
"""Characters of one setting, which may be a classifier's whole model."""
_Row = TypeVar("_Row")


def write_report(run: Run | str | os.PathLike[str], out: str | os.PathLike[str]) -> None:
    """Writes the report as a new file."""
    with creating(out) as draft:
        draft.write_text(report_html(run), encoding="utf-8")


def report_html(run: Run | str | os.PathLike[str]) -> str:
    """The report as text. It has no script, and asks for nothing from any server."""
    from jinja2 import Environment, FileSystemLoader

    run = run if isinstance(run, Run) else open_run(run)
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters: dict[str, Any] = templates.filters  # pyright: ignore[reportUnknownMemberType, reportUnknownVariableType]
    filters.update(clock=clock, date=date, number=_number, abridged=_abridged, plain=_plain)
    filters.update(known=is_known)
    return legible(templates.get_template("report.html").render(_facts(run)))


def _facts(run: Run) -> dict[str, Any]:
    journal, metadata, summary = Journal(run.path), run.metadata, run.summary
    first, last = extent(journal)
    rates = [one.rate_upper_95 or 0 for one in summary.measurements]
    flags = [f"{flag[0].upper()}{flag[1:]}." for flag in summary.flags]
    return {
        "run": listing_of(run),
        "metadata": metadata,
        "protocol": protocol_of(metadata),
        "summary": summary,
        "problems": [*filter(None, [missing_frames(run)]), *summary.problems, *flags],
        "totals": dict(summary.counted()),
        "highest_rate": max(rates, default=0) or 1,
        "countings": run.countings,
        "first": first,
        "last": last,
        "troubles": troubles(events(journal, *TROUBLE)),
        "stretches": stretches(events(journal, *COURSE)),
        "typed": [data.get("text", "") for *_, data in events(journal, "typed")],
        "inputs": {
            data.get("path"): data.get("sha256", "") for *_, data in events(journal, "input")
        },
        "clips": sum(1 for _ in events(journal, "clip")),
        "written": f"{datetime.now().astimezone():%Y-%m-%d %H:%M %z}",
        "version": version("stretto"),
        "calibration": run.calibration,
        **_plots(run, journal, first, last),
        **_results(run, summary.measurements),
    }


def _results(run: Run, measurements: Sequence[Measurement]) -> dict[str, Any]:
    from .drawing import styled
    from .results import calibration_plots, size_plot

    sized = [
        (one.label, one.sizes)
        for one in sorted(measurements, key=is_known)
        if one.sizes and any(one.sizes.counts) and (one.sizes.classes or not is_known(one))
    ]
    calibration = run.calibration
    with styled():
        return {
            "size_plots": [size_plot(*each) for each in sized[:_MOST_PLOTS]],
            "calibration_plots": calibration and calibration_plots(calibration, measurements),
        }


def _plots(run: Run, journal: Journal, first: float, last: float) -> dict[str, Any]:
    from .curves import scan_plots, trend
    from .drawing import styled
    from .landings import Landings

    restarts = [time for time, *_ in events(journal, "start")]
    read = [one for one in series(journal) if not one.name.endswith(".confirmed")]
    known = ((one, one.values[~np.isnan(one.values)]) for one in read)
    ranges = [(one, got.min(), got.max(), got[-1]) for one, got in known if len(got)]
    changing = [one for one, low, high, _ in ranges if low < high]
    scans = run.scans
    with styled():
        scanned = (plot for n, scan in enumerate(scans, 1) for plot in scan_plots(scan, n))
        landings = Landings(run, journal) if run.countings else None
        return {
            "course": landings and landings.course(first, last),
            "fields": landings and [*landings.maps(), *landings.contrasts()],
            "ranges": ranges,
            "changing": len(changing),
            "trends": [trend(one, first, last, restarts) for one in changing[:_MOST_PLOTS]],
            "scans": list(enumerate(scans, 1)),
            "scan_plots": list(itertools.islice(scanned, _MOST_PLOTS)),
        }


def _number(value: float | None, digits: int = 4) -> str:
    if value is None or value != value:
        return "–"
    return (
        f"{value:,.0f}"
        if isinstance(value, int) or 1e3 <= abs(value) < 1e9
        else f"{value:.{digits}g}"
    )


def _plain(value: object, nested: bool = False) -> str:
    """A setting, much as it was typed."""
    if isinstance(value, dict):
        pairs = cast(dict[str, object], value).items()
        shown = ((key, _plain(item, nested=True)) for key, item in pairs if item is not None)
        text = ", ".join(
            f"{key} = {item[:_LONGEST]}{' …' * (len(item) > _LONGEST)}"
            for key, item in shown
            if item not in ("[]", "{}")
        )
        return f"{{{text}}}" if nested else text
    if isinstance(value, list):
        return f"[{', '.join(_plain(item, nested=True) for item in cast(list[object], value))}]"
    return str(value)


def _abridged(rows: Sequence[_Row]) -> list[_Row | int]:
    """The first rows and the last, with the number of those left out between them."""
    if len(rows) <= _MOST_ROWS:
        return [*rows]
    return [*rows[: _MOST_ROWS // 2], len(rows) - _MOST_ROWS, *rows[-_MOST_ROWS // 2 :]]
