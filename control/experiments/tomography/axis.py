"""Finds the axis of rotation in four views a quarter turn apart, and aligns it."""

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


def measure(views: NDArray[Any]) -> tuple[Alignment, float]:
    """From line integrals at 0°, 90°, 180° and 270°. The second result is the pitch's error.

    A row's centre of mass, over opposite views, lies on the axis. And its mass is the same at all
    angles, unless the axis leans: then mass moves to the next rows in proportion to its distance
    from the axis, of which the part along the beam is seen a quarter turn later.
    """
    _, height, width = views.shape
    rim = max(width // 50, 2)
    edges = np.stack([views[..., :rim].mean(2), views[..., -rim:].mean(2)])
    views = views - np.median(edges, (0, 2))[:, None, None]
    noise, peak = 1.5 * np.median(abs(np.diff(edges))), np.percentile(views, 99.5)
    if edges.max() > 0.1 * peak + 6 * noise:
        raise AxisError("the sample reaches the image's side; move it in, or use a smaller one")
    if peak < 10 * noise:
        raise AxisError("no sample is in view")
    columns, rows = (np.arange(size) - (size - 1) / 2 for size in (width, height))
    masses, moments = views.sum(2, dtype=float), views @ columns
    mass = masses.mean(0)
    line = np.stack([mass, mass * rows], 1)
    (offset, slope), _ = _fit(line, moments.mean(0))

    def across(profiles: NDArray[Any]) -> list[NDArray[Any]]:
        return [np.convolve(profiles[n] - profiles[n + 2], _SMOOTHING, "valid") for n in (0, 1)]

    front, side = map(np.gradient, across(moments - masses * (offset + slope * rows)))
    ones, zeros = np.ones_like(front), np.zeros_like(front)
    causes = np.block([[-side, front], [front, side], [ones, zeros], [zeros, ones]]).T
    (pitch, *_), errors = _fit(causes, np.concatenate(across(masses)))
    found = Alignment(math.degrees(math.atan(slope)), math.degrees(math.atan(pitch)), offset)
    return found, math.degrees(errors[0] / np.linalg.norm(_SMOOTHING))


def _fit(causes: NDArray[Any], effect: NDArray[Any]) -> tuple[list[float], list[float]]:
    """Least squares, with standard errors."""
    inverse = np.linalg.pinv(causes)
    found = inverse @ effect
    spread = np.std(effect - causes @ found)
    return found.tolist(), (spread * np.linalg.norm(inverse, axis=1)).tolist()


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
        tried: dict[str, float] = {}
        for round in range(ROUNDS):
            found, doubt = await self._look(places, backwards=bool(round % 2))
            if station.eye.blind:
                if round == 4:  # as many as it usually takes
                    return found
                continue
            errors = {"lateral": found.offset_px, "roll": found.roll_deg, "pitch": found.pitch_deg}
            bounds = {"lateral": tolerance, "roll": degrees, "pitch": max(degrees, 3 * doubt)}
            for part, before in tried.items():
                self._signs[part] = 1 if errors[part] / before < 1 else -1
            wrong = [p for p in errors if p in station.stages and abs(errors[p]) > bounds[p]]
            if not wrong:
                if "pitch" in station.stages and doubt > 2 * degrees:
                    station.stages["pitch"].warn(
                        f"the sample shows the pitch only to {3 * doubt:.2g}°; "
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

    async def _look(self, places: list[float], backwards: bool) -> tuple[Alignment, float]:
        station, views = self._station, dict[float, NDArray[Any]]()
        for place in reversed(places) if backwards else places:
            await station.move("rotation", place)
            views[place] = (await station.frames(_AVERAGE)).memory
        if station.eye.blind:
            return Alignment(), math.nan

        def work() -> tuple[Alignment, float]:
            correct = self._references.correction()
            return measure(np.stack([correct(views[at])["integrals"].mean(0) for at in places]))

        return await in_thread(work)
