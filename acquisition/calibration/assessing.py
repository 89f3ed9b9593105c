"""Gives a run's measurements their flags and, by a calibration, their concentration and sizes."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from ..estimates import Concentration, Sizes
from ..records import Measurement
from .conditions import Conditions, mismatch, optical
from .curve import Curve
from .flags import faintness, flags_of, stands_out
from .model import Calibration
from .observing import Observed, effort, observe
from .sizing import Bead, size_up

if TYPE_CHECKING:
    from ..runs import Run

_UNSURPRISING = 0.001


def assess(run: "Run", measurements: Sequence[Measurement]) -> list[Measurement]:
    if not measurements:
        return []
    observed, calibration = observe(run, measurements), run.calibration
    results: list[Measurement] = []
    background: Measurement | None = None
    for each, flags in zip(observed, flags_of(observed), strict=True):
        one, concentration, sizes = each.measurement, None, None
        if calibration and effort(one):
            if curve := calibration.curve:
                sample = one.kind == "sample"
                concentration = _concentration(
                    calibration, curve, each, background if sample else None
                )
                judged = concentration.status != "refused"
                if judged and sample:
                    if background:
                        flags.append(
                            f"high background: the blank {background.label!r} is taken off, as "
                            "it is above the calibration's"
                        )
                    elif stands_out(one, curve):
                        flags += faintness(each, calibration.faint)
                elif judged and not flags:  # a blank that is still washing out is no background
                    high = one.count >= curve.least_count(effort(one), _UNSURPRISING)
                    if background := one if high else None:
                        flags.append("high background: this blank is above the calibration's")
            if calibration.beads and one.kind == "sample":
                sizes = _sizes(calibration, each)
        flags += each.patches
        results.append(
            msgspec.structs.replace(one, concentration=concentration, sizes=sizes, flags=flags)
        )
    return results


def _concentration(
    calibration: Calibration, curve: Curve, observed: Observed, background: Measurement | None
) -> Concentration:
    """`background` is a blank that takes the place of the calibration's."""
    one, unit = observed.measurement, calibration.unit
    why = _obstacle(calibration, observed, dict)
    if not why and one.rate_unit != calibration.rate_unit:
        why = f"the rate is {one.rate_unit}, but was calibrated {calibration.rate_unit}"

    def of(curve: Curve | None, region: str = "") -> Concentration:
        part, blank = one, background
        if region:
            part = one.region(region)
            blank = blank.region(region) if blank and region in blank.regions else None
        if why or not (curve and effort(part)):
            lack = "the region had no valid area" if curve else "the region has no curve"
            return Concentration("refused", unit, reason=why or lack)
        if blank and (area := effort(blank)):
            curve = msgspec.structs.replace(curve, blank_count=blank.count, blank_effort=area)
        return curve.estimate(part.count, effort(part), unit)

    regions = {name: of(calibration.regions.get(name), name) for name in one.regions}
    return msgspec.structs.replace(of(curve), regions=regions)


def _sizes(calibration: Calibration, observed: Observed) -> Sizes:
    if why := _obstacle(calibration, observed, optical):
        return Sizes(reason=why)
    landings = np.array([observed.contrasts, observed.limits], float)
    return _sized(tuple(calibration.beads), landings.tobytes())


@lru_cache(256)  # a live run is read again every second
def _sized(beads: tuple[Bead, ...], landings: bytes) -> Sizes:
    return size_up(beads, *np.frombuffer(landings).reshape(2, -1))


def _obstacle(
    calibration: Calibration, observed: Observed, relevant: Callable[[Conditions], Conditions]
) -> str:
    if not observed.conditions:
        return "the run did not record its conditions"
    faults = (mismatch(relevant(calibration.conditions), relevant(c)) for c in observed.conditions)
    return next(filter(None, faults), "")
