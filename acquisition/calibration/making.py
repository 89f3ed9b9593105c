"""Makes a calibration from the standards, blanks and beads of one or several runs."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from ...devices import Quantity, StrettoError
from .conditions import Conditions, mismatch, optical, typical
from .curve import Curve, fit_curve
from .flags import flags_of, stands_out
from .known import in_unit, known
from .model import FORMAT, Calibration, Point
from .observing import Observed, effort, observe
from .populations import FEWEST, Population, find_populations
from .sizing import LEAST_SEEN, Bead, bead_of, check_beads

if TYPE_CHECKING:
    from ..runs import Run

_PURE = 0.7
"""The share of a bead's landings that must be of one size."""


class _Entry(NamedTuple):
    run: str
    observed: Observed
    concentration: Quantity | None
    diameter: Quantity | None
    unusable: str
    flags: list[str]

    @property
    def name(self) -> str:
        return f"{self.observed.measurement.label!r} in {self.run}"

    @property
    def left_out(self) -> str:
        return self.unusable or "; ".join(self.flags)


def calibrate(
    runs: "Iterable[Run | str | os.PathLike[str]]", without: Collection[str] = ()
) -> Calibration:
    """The sheet's columns `concentration` and `diameter` say which liquids are known.

    `without` has the labels of measurements to leave out, each alone or as "RUN/label".
    """
    from ..runs import Run, open_run

    opened = (run if isinstance(run, Run) else open_run(run) for run in runs)
    notes: list[str] = []
    try:
        distinct = {run.path.resolve(): run for run in opened}
        entries = [entry for run in distinct.values() for entry in _entries(run, without)]
        labels = [(e.run, e.observed.measurement.label) for e in entries]
        for label in set(without).difference(*((label, f"{r}/{label}") for r, label in labels)):
            raise StrettoError(f"no measurement has the label {label!r}")
        return _calibration(entries, notes)
    except StrettoError as error:
        raise StrettoError(
            " ".join([f"Cannot calibrate: {error}".rstrip(".") + ".", *notes])
        ) from None


def _entries(run: "Run", without: Collection[str]) -> Iterable[_Entry]:
    observed, name = observe(run, run.measurements), run.path.resolve().name
    for each, flags in zip(observed, flags_of(observed), strict=True):
        one = each.measurement
        reasons = {
            "on request": one.label in without or f"{name}/{one.label}" in without,
            "it is unfinished": one.ended == "unfinished",
            "it has no valid time": not effort(one),
            "its conditions were not recorded": not each.conditions,
        }
        why = next((reason for reason, applies in reasons.items() if applies), "")
        try:
            amount = Quantity(0, "") if one.kind == "blank" else known(one, "concentration")
            diameter = known(one, "diameter") if one.kind == "sample" else None
        except StrettoError:
            if not why:
                raise
            amount = diameter = None
        yield _Entry(name, each, amount, diameter, why, flags)


def _calibration(entries: Sequence[_Entry], notes: list[str]) -> Calibration:
    units = [e.concentration.unit for e in entries if e.concentration and e.concentration.magnitude]
    series = [e for e in entries if units and e.concentration is not None]
    beads = [e for e in entries if e.diameter and e.diameter.magnitude]
    if not (series or beads):
        raise StrettoError(
            "no measurement is of a known liquid. Give the sample sheet a column "
            '"concentration (1/mL)" or "diameter (nm)", and pass each row to `measure`'
        )
    omitted = [(e.name, e.left_out) for e in series] + [(e.name, e.unusable) for e in beads]
    notes += [f"Left out {name}: {why}." for name, why in dict.fromkeys(omitted) if why]
    used, beads = [e for e in series if not e.left_out], [e for e in beads if not e.unusable]
    # A patch that every liquid has is part of the slope, yet shows only at high counts.
    notes += [f"Kept {e.name}, with a {flag}." for e in used for flag in e.observed.patches]
    conditions = _shared(used, beads)
    points = [_point(e, units[0]) for e in series if effort(e.observed.measurement)]
    fitted = [point for point in points if not point.left_out]
    sizes = _beads(beads, notes)
    curve = fit_curve([(p.concentration, p.count, p.effort) for p in fitted]) if series else None
    if not (curve or sizes):
        raise StrettoError("no beads are left")
    if len(sizes) == 1 and curve:  # as where a series is made of beads
        notes.append("No sizes: it takes beads of 2 sizes or more.")
        sizes = []
    check_beads(sizes)
    regions: dict[str, Curve] = {}
    for name in dict.fromkeys(name for point in fitted for name in point.regions):
        try:
            own = [(p.concentration, *p.regions[name]) for p in fitted if name in p.regions]
            regions[name] = fit_curve(own)
        except StrettoError as error:
            notes.append(f"The region {name!r} has no curve: {error}.")
    made = datetime.now().astimezone().isoformat(timespec="seconds")
    named = (units[0], used[0].observed.measurement.rate_unit) if curve else ("", "")
    clear = [e.observed for e in used if curve and stands_out(e.observed.measurement, curve)]
    faint = sum(each.faint for each in clear), sum(len(each.contrasts) for each in clear)
    fits = curve, regions, points, sizes
    return Calibration(FORMAT, made, conditions, *named, *fits, notes, faint)


def _shared(series: Sequence[_Entry], beads: Sequence[_Entry]) -> Conditions:
    """The conditions of them all. Beads may have another flow and temperature."""
    taken = [(e, each, False) for e in series for each in e.observed.conditions]
    taken += [(e, optical(each), True) for e in beads for each in e.observed.conditions]
    conditions = typical([each for _, each, _ in taken])
    for entry, each, bead in taken:
        if fault := mismatch(optical(conditions) if bead else conditions, each, "the others have"):
            raise StrettoError(f"for {entry.name}, {fault}. Leave it out, or measure it again")
    return conditions


def _point(entry: _Entry, unit: str) -> Point:
    one = entry.observed.measurement
    amount = in_unit(entry.concentration or Quantity(0, ""), unit, one.label)
    parts = {name: one.region(name) for name in one.regions}
    regions = {name: (part.count, effort(part)) for name, part in parts.items() if effort(part)}
    counted = one.count, effort(one), regions
    return Point(entry.run, one.id, one.label, amount, *counted, entry.left_out)


def _beads(entries: Sequence[_Entry], notes: list[str]) -> list[Bead]:
    by_size = defaultdict[float, list[Population]](list)
    for entry in entries:
        found = find_populations(entry.observed.contrasts, entry.observed.limits)
        main = max(found, default=None)
        if not main:
            notes.append(f"Left out the beads {entry.name}: it takes {FEWEST} landings.")
        elif main.count < _PURE * len(entry.observed.contrasts):
            notes.append(f"Left out the beads {entry.name}: they are of several sizes.")
        elif main.seen < LEAST_SEEN:
            notes.append(f"Left out the beads {entry.name}: most are too faint to be seen.")
        else:
            label = entry.observed.measurement.label
            by_size[in_unit(entry.diameter or Quantity(0, ""), "nm", label)].append(main)
    return [bead_of(size, by_size[size]) for size in sorted(by_size)]
