"""Finds the axis of rotation in four views a quarter turn apart, and aligns it."""

# NumPy leaves the results of its linear algebra untyped.
# pyright: reportUnknownVariableType=false, reportUnknownArgumentType=false
# pyright: reportUnknownMemberType=false

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....devices import StrettoError
from ...scans.stashed import stashing
from .references import References
from .results import Alignment
from .station import Station, in_thread

ROUNDS = 10
_AVERAGE = 2
_SMOOTHING = np.hanning(9) / 4


class AxisError(StrettoError):
    """The images do not show the axis."""


def measure(views: NDArray[Any]) -> tuple[Alignment, Alignment]:
    """The axis and its standard errors, from line integrals at 0°, 90°, 180° and 270°.

    About an upright axis, each row has the same mass at all angles, and over opposite views its
    centre of mass lies on the axis. A lean moves mass to the next rows, in proportion to its
    distance from the axis: across the beam for a roll, and along it for a pitch. That second
    distance is seen a quarter turn later.
    """
    views, (_, height, width) = _without_air(views), views.shape
    columns = np.arange(width) - (width - 1) / 2
    rows = np.arange(height) - (height - 1) / 2
    masses = views.sum(2, dtype=float)
    columns -= (middle := float((views @ columns).sum() / masses.sum()))
    moments, mass, spread = views @ columns, masses.mean(0), (views @ columns**2).mean(0)

    def opposed(profiles: NDArray[Any]) -> list[NDArray[Any]]:
        return [_smooth(profiles[n] - profiles[n + 2]) for n in (0, 1)]

    # The last two causes are what the beam's flicker adds to all rows alike.
    front, side = map(np.gradient, opposed(moments))
    ones, zeros, turned = np.ones_like(front), np.zeros_like(front), np.gradient(spread)
    causes = np.block([[front, side], [side, -front], [ones, zeros], [zeros, ones]])
    (roll, pitch, *_), (roll_error, pitch_error, *_) = _fit(causes, np.concatenate(opposed(masses)))
    # That needs details. A plain rod shows its roll by leaning, which a ball does not.
    causes = np.stack([_smooth(mass), _smooth(mass * rows + turned)])
    (shift, lean), (shift_error, lean_error) = _fit(causes, _smooth(moments.mean(0)))
    weights = np.array([roll_error, lean_error]) ** -2
    roll, roll_error = np.average([roll, lean], weights=weights), weights.sum() ** -0.5
    return (
        Alignment(math.degrees(roll), math.degrees(pitch), middle + shift),
        Alignment(math.degrees(roll_error), math.degrees(pitch_error), shift_error),
    )


def _without_air(views: NDArray[Any]) -> NDArray[Any]:
    rim = max(views.shape[2] // 50, 2)
    edges = np.stack([views[..., :rim].mean(2), views[..., -rim:].mean(2)])
    noise, peak = 1.5 * np.median(abs(np.diff(edges))), np.percentile(views, 99.5)
    air = np.median(edges, (0, 2))
    if peak - air.min() < 10 * noise:
        raise AxisError("no sample is in view")
    if edges.max() > 0.1 * peak + 6 * noise:
        raise AxisError("the sample reaches the image's side; move it in, or use a smaller one")
    return views - air[:, None, None]


def _smooth(profile: NDArray[Any]) -> NDArray[Any]:
    return np.convolve(profile, _SMOOTHING, "valid")


def _fit(causes: NDArray[Any], effect: NDArray[Any]) -> tuple[list[float], list[float]]:
    """Least squares with a row for each cause, and the standard errors of smoothed profiles."""
    inverse = np.linalg.pinv(causes.T)
    found = inverse @ effect
    noise = np.std(effect - found @ causes) / np.linalg.norm(_SMOOTHING)
    return found.tolist(), (noise * np.linalg.norm(inverse, axis=1) + 1e-12).tolist()


def _by_stage(found: Alignment) -> dict[str, float]:
    return {"lateral": found.offset_px, "roll": found.roll_deg, "pitch": found.pitch_deg}


class Aligner:
    """It learns from the first, half-size move of each stage which way that one goes."""

    def __init__(self, station: Station, references: References) -> None:
        self._station, self._references = station, references
        self._signs: dict[str, float] = {}

    async def align(self, tolerance: float) -> Alignment:
        """`tolerance` is in pixels, by which a lean shifts the image's sides."""
        station = self._station
        async with stashing(stage.position for stage in station.stages.values()) as stashed:
            start = station.rotation.position.value
            quarter = station.units("rotation", 90, "deg")
            # Backwards where the stage has no room ahead, which only changes the views' order.
            way = 1 if start + 3 * quarter <= station.rotation.position.limits[1] else -1
            places = [start + way * n * quarter for n in range(4)][::way]
            await station.illuminate()
            try:
                found = await self._close_in(places, tolerance)
            except AxisError as error:
                await station.darken()
                await stashed.restore()
                raise AxisError(f"{error}. The stages went back") from None
            await station.darken()
            await station.move("rotation", start)
            stashed.keep()
        return found

    async def _close_in(self, places: list[float], tolerance: float) -> Alignment:
        station, camera = self._station, self._station.eye.camera
        degrees = math.degrees(2 * tolerance / camera.shape[1])
        bounds = {"lateral": tolerance, "roll": degrees, "pitch": degrees}
        tried, found = dict[str, float](), Alignment()
        for round in range(ROUNDS):
            found, doubt = await self._look(places, backwards=bool(round % 2))
            if station.eye.blind:
                if round == 4:  # as many as it usually takes
                    return found
                continue
            errors, doubts = _by_stage(found), _by_stage(doubt)
            for part, before in tried.items():
                self._signs[part] = 1 if errors[part] / before < 1 else -1
            parts = [part for part in bounds if part in station.stages]
            wrong = [p for p in parts if abs(errors[p]) > max(bounds[p], 3 * doubts[p])]
            if not wrong:
                for part in (p for p in parts if p != "lateral" and doubts[p] > 2 * bounds[p]):
                    station.stages[part].warn(
                        f"the sample shows the {part} only to {3 * doubts[part]:.2g}°; "
                        "use one with details away from the axis"
                    )
                return found
            if "lateral" in wrong and "lateral" not in self._signs:  # a roll shifts the axis, too
                wrong = ["lateral"]
            tried = {part: errors[part] for part in wrong if part not in self._signs}
            for part in wrong:
                amount = errors[part] * self._signs.get(part, 0.5)
                if part == "lateral":
                    way = station.units(part, amount * (camera.pixel_size or (1,))[0], "um")
                else:
                    way = station.units(part, amount, "deg")
                await station.move(part, station.stages[part].position.value - way)
            if round > 3:  # noise may have taught it wrongly
                self._signs = {p: sign for p, sign in self._signs.items() if p not in wrong}
        raise AxisError(
            f"after {ROUNDS} rounds the axis still has {found}; "
            "check the stages and the pixel size, or allow a larger tolerance"
        )

    async def _look(self, places: list[float], backwards: bool) -> tuple[Alignment, Alignment]:
        station, views = self._station, dict[float, NDArray[Any]]()
        for place in reversed(places) if backwards else places:
            await station.move("rotation", place)
            views[place] = (await station.frames(_AVERAGE)).memory
        if station.eye.blind:
            return Alignment(), Alignment()

        def work() -> tuple[Alignment, Alignment]:
            correct = self._references.correction()
            return measure(np.stack([correct(views[at])["integrals"].mean(0) for at in places]))

        return await in_thread(work)
