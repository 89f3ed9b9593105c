"""The two ways to take a scan's projections: in steps, and while the stage turns."""

import math
from collections.abc import Iterator, Sequence

import trio

from ....acquisition import Batch
from ....devices import (
    DeviceError,
    FrameInfo,
    Quantity,
    Setting,
    StateError,
    StrettoError,
    ungrouped,
)
from ...recording import Look, Recording, Track
from ...scans.stashed import stashing
from .slicer import Slicer
from .station import Station

_FIRST_PASS = 24
_LEAST_STEP, _HOLE = 0.7, 5.5
"""Steps from one projection to the next: fewer add nothing, and more leave streaks."""
_RETAKES = 5
_DOUBT = 0.25
"""Degrees of doubt in an angle that are borne, where that is more than a quarter of a step."""


def passes(count: int) -> Iterator[range]:
    """All the indices below `count`, so that each pass falls midway between those before."""
    stride = 1 << max(int(math.log2(count / _FIRST_PASS)), 0)
    yield range(0, count, stride)
    while stride > 1:
        yield range(stride // 2, count, stride)
        stride //= 2


class Turn:
    """`count` projections over `span` degrees from where the stage stands, without the end."""

    recording: Recording

    def __init__(self, station: Station, count: int, span: float) -> None:
        self._station, self._position = station, station.rotation.position
        self._degree = station.units("rotation", 1, "deg")
        self.count, self._start = count, self._position.value
        self._step = span * self._degree / count
        self.slicer: Slicer | None = None
        self.complete = trio.Event()
        """All projections have come, though the stage may still be braking."""
        self.last = FrameInfo(0)
        self.change = math.nan
        self._reached = -math.inf  # in steps
        self._check(self._position, self._start + count * self._step, f"turn by {span:g}°")

    def speed(self) -> Setting:
        """The stage's setting, once a continuous scan is known to be possible."""
        rotation, eye = self._station.rotation, self._station.eye
        if not isinstance(speed := getattr(rotation, "speed", None), Setting):
            raise StateError(f"{rotation.name} has no speed to set; use `step_scan`")
        if eye.camera.triggered_by == "software" or not eye.period:
            raise StateError(f"{eye.camera.name} has no steady frame rate; use `step_scan`")
        self._check(speed, abs(self._step) / eye.period, "keep pace with the frame rate")
        return speed

    async def in_steps(self, until: float | None) -> None:
        """With `until`, ends after the first pass that changes the slice by less than that."""
        for indices in [range(self.count)] if until is None else passes(self.count):
            before = self.recording.frames
            for index in indices:
                await self._station.move("rotation", self._start + index * self._step)
                batch = await self._station.frames(1)
                await self._keep(batch, [await self._position.sample()])
            if until is not None and before and self.slicer:
                self.change = await self.slicer.change_since(before)
                if self.change < until:
                    break
        self.complete.set()

    async def continuously(self) -> None:
        """Goes back for a stretch that was lost, and from the second time on at half the speed."""
        speed, station = self.speed(), self._station
        async with stashing([speed]) as stashed:
            for retakes in range(_RETAKES + 1):
                pace = abs(self._step) / station.eye.period / 2 ** max(retakes - 1, 0)
                await speed.set(Quantity(max(pace, speed.limits[0]), speed.unit or ""))
                if station.eye.blind:
                    await station.move("rotation", self._start + self.count * self._step)
                    self.recording.frames, self._reached = self.count, self.count
                await station.undisturbed(self._sweep)
                if self._done:
                    return await stashed.restore()
                at = self._reached * self._step / self._degree
                station.rotation.warn(f"the frames after {at:.1f}° were lost, so it goes back")
        raise DeviceError("frames are lost again and again; lower the frame rate")

    @property
    def _done(self) -> bool:
        return self._reached >= self.count - 1

    async def _sweep(self) -> None:
        """From the last projection on, until the end or a hole."""
        station, track = self._station, Track(self._position)
        if not self._done:
            await station.move("rotation", self._start + max(self._reached, 0) * self._step)
            with ungrouped():
                async with trio.open_nursery() as nursery:
                    await nursery.start(track.follow)
                    async with station.eye.looking() as look:
                        await self._sift(look, track)  # the first is taken at rest
                        end = self._start + self.count * self._step
                        nursery.start_soon(station.move, "rotation", end)
                        while not self._done and await self._sift(look, track):
                            pass
                    nursery.cancel_scope.cancel()

    async def _sift(self, look: Look, track: Track) -> bool:
        """Keeps the frames that lie most of a step on. Returns False at a hole."""
        batch, chosen, whole = await look.take(), list[int](), True
        places = await track.places(batch.infos)
        for index, place in enumerate(places):
            steps = (place.value - self._start) / self._step
            if self._done or not (whole := steps <= max(self._reached, 0) + _HOLE):
                break
            if steps >= self._reached + _LEAST_STEP:
                if place.doubt > max(abs(self._step) / 4, _DOUBT * self._degree):
                    self.recording.lost += 1
                else:
                    chosen.append(index)
                    self._reached = steps
        await self._keep(batch.only(chosen), [places[n].value for n in chosen], look)
        if self._done:
            self.complete.set()
        return whole

    async def _keep(self, batch: Batch, values: Sequence[float], look: Look | None = None) -> None:
        if self.slicer and values:
            self.slicer.add(batch, [value / self._degree for value in values])
            self.last = batch.infos[-1]
        name = f"{self._station.rotation.name}.position"
        await self.recording.keep(batch, {name: list(values)}, look.gaps if look else ())

    @staticmethod
    def _check(setting: Setting, value: float, aim: str) -> None:
        try:
            setting.check(Quantity(round(value, 9), setting.unit or ""))
        except StrettoError as error:
            error.args = (f"{setting.device.name} cannot {aim}: {error}",)
            raise
