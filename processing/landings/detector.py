"""Frames in, landings out: the pipeline on the device, joined to the decisions on the host."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ...acquisition import Batch, Findings, FrameInfo, Region, StrettoError, Tally
from ..graph import Engine, Source, Stage
from ..opencl import Runtime
from .areas import Zones
from .blocks import SIGNS, in_blocks, most_peaks, tile_grid
from .cover import Cover
from .judging import Judge
from .launching import runtime_for
from .settings import BLOCK, DELAY, SMALLEST_SIDE, DetectorSettings
from .sighting import HEAD, Sighting
from .standard import standard
from .timeline import Timeline
from .tracker import Tracker
from .validity import OPENING, Signs, Validity
from .wetness import DRY

_DEFAULTS = DetectorSettings()


class Detector:
    """Finds the landings in one stretch of frames. Its calls block, and are for one thread.

    The findings depend on the frames and their `FrameInfo` alone, never on how they are batched.
    """

    def __init__(
        self,
        shape: tuple[int, int],
        dtype: DTypeLike,
        settings: DetectorSettings = _DEFAULTS,
        *,
        first_id: int = 0,
        runtime: Runtime | None = None,
        engine: Callable[[list[Stage], Runtime], Any] | None = None,
        check_polarity: bool = True,
    ) -> None:
        """`engine` runs the stages. scale/landings.py gives its own, to run them elsewhere.

        Without `check_polarity`, any number of particles may leave, as in a movie played backwards.
        """
        if len(shape) != 2:
            raise StrettoError(f"Landings are found in grey frames, not in those of shape {shape}.")
        if min(shape) < SMALLEST_SIDE:
            raise StrettoError(
                f"Frames of {shape[1]}×{shape[0]} are too small to find landings in: "
                f"each side needs {SMALLEST_SIDE} pixels or more."
            )
        self._settings, self._most_peaks = settings, most_peaks(shape)
        self._period, self._zones = BLOCK * settings.averaging, Zones(shape, settings)
        self._validity = Validity(settings, math.prod(shape))
        self._cover = Cover(tile_grid(shape), settings.bubble_contrast)
        self._timeline = Timeline(settings.averaging, settings.light_jump)
        runtime = runtime or runtime_for(settings.launch)
        judged = settings.classifier or settings.limits or settings.outlines
        judge = Judge(settings, runtime) if judged else None
        self._tracker = Tracker(
            settings, self._zones, self._timeline, first_id, judge, check_polarity=check_polarity
        )
        self._infos: list[FrameInfo] = []  # Of the frames that are not judged yet.
        self._waiting: list[tuple[Signs, NDArray[np.float32]]] = []
        self._frames = self._planned = self._steps = 0
        self._numbers = range(0)
        self._motion, self._spoiled_by = 0.0, "start"
        self._ended = False
        blocks = in_blocks(Source(shape, dtype), settings, self._zones, self._plan)
        if settings.stages:
            from .staged import staged  # It imports the compiler, which the default does without.

            sink = staged(blocks, settings, self._on_peaks)
        else:
            sink = standard(blocks, settings, self._on_peaks)
        engine = engine or partial(Engine, chunk=settings.launch.chunk)
        self._graph: Engine = engine([sink], runtime)

    def pin(self, memory: NDArray[Any]) -> None:
        """Prepares for fast uploads from the memory, such as a ring's, in which frames will lie."""
        self._graph.pin(memory)

    def feed(self, batch: Batch) -> Findings:
        """Takes frames, whose pixels are not needed once it returns."""
        if self._ended:
            raise StrettoError("This detector has finished. Make a new one for more frames.")
        if len(batch):
            first = self._numbers.start if self._frames else batch.infos[0].number
            self._numbers = range(first, batch.infos[-1].number + 1)
            self._frames += len(batch)
            self._infos += batch.infos
            self._graph.feed(batch)
        return self._findings()

    def finish(self) -> Findings:
        """Settles every provisional landing and the last interval."""
        if not self._ended:
            self._ended = True
            self._graph.pad((DELAY + 1) * self._period)
            self._timeline.close()
            self._tracker.check_polarity(5)
        return self._findings()

    def follow(self, batches: Iterable[Batch]) -> Iterator[Findings]:
        """Feeds all the batches, and finishes."""
        for batch in batches:
            if not self._frames:
                self.pin(batch.memory)
            yield self.feed(batch)
        yield self.finish()

    def close(self) -> None:
        self._graph.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _plan(self, surveys: NDArray[np.float32]) -> NDArray[np.uint8]:
        plans = np.zeros((len(surveys), 3 + surveys.shape[1] - SIGNS), np.uint8)
        self._waiting += zip(map(Signs._make, surveys[:, :SIGNS].tolist()), surveys, strict=True)
        if not self._planned:  # The steps of the opening have no windows, so none waits for it.
            if len(self._waiting) < OPENING:
                return plans
            self._validity.learn([signs for signs, _ in self._waiting[:OPENING]])
        size, windows = self._period, list[tuple[int, int, int]]()
        for n, (signs, survey) in enumerate(self._waiting):
            infos, cause = self._infos[n * size : (n + 1) * size], "end"
            if len(infos) == size:  # After the end, the rest is padding.
                cause = self._validity.judge(infos, signs)
                cause = self._cover.judge(survey[SIGNS:], signs, cause)
                self._motion, self._spoiled_by = signs.shift, cause
            light, hidden = math.nan if self._validity.renewed else signs.light, self._cover.hidden
            self._timeline.add(infos, cause, light, covered=hidden is not None)
            if (step := self._planned + n) >= OPENING - 1:
                windows.append(self._timeline.windows(step))
                if hidden is not None:
                    plans[n - len(self._waiting), 3:] = hidden
        plans[-len(windows) :, :3] = windows
        self._planned += len(self._waiting)
        del self._infos[: len(self._waiting) * size]
        self._waiting = []
        return plans

    def _on_peaks(
        self, headers: NDArray[np.int32], items: NDArray[np.int32], records: NDArray[np.float32]
    ) -> None:
        first = self._steps
        self._steps += len(headers)
        sightings: list[list[Sighting]] = [[] for _ in range(len(headers))]
        if len(records):
            entries, places = np.nonzero(records[:, :, 0])
            found = records[entries, places]
            heads = found[:, :HEAD].tolist()
            owners: list[int] = items[entries].tolist()
            for item, head, record in zip(owners, heads, found, strict=True):
                sightings[item].append(Sighting(first + item, head, record))
        zones = self._zones
        for step, (peaks, bins, *parts) in enumerate(headers.tolist(), first):
            if step >= OPENING - 1:
                self._tracker.step(step, sightings[step - first])
                area = bins * zones.bin_area * (peaks <= self._most_peaks)
                self._timeline.finish_step(step, area, zones.areas(parts) if zones.names else {})

    def _findings(self) -> Findings:
        timeline, tracker, size = self._timeline, self._tracker, self._settings.pixel_size
        tally = Tally(
            frames=self._frames,
            lost=len(self._numbers) - self._frames,
            valid_frames=timeline.valid_frames,
            valid_time_s=None if math.isnan(timeline.valid_time) else timeline.valid_time,
            valid_area_px=timeline.valid_area,
            valid_area_um2=size and timeline.valid_area * size[0] * size[1],
            confirmed=tracker.confirmed,
            withdrawn=dict(tracker.withdrawn),
            motion_px=self._motion,
            spoiled_by=self._spoiled_by or DRY * timeline.wetness.dry,
            left=tracker.left,
            averaging=self._settings.averaging,
            regions={
                name: Region(tracker.regions[name], timeline.region_areas.get(name, 0.0))
                for name in self._zones.names
            },
        )
        findings = Findings(tally, *tracker.news(), timeline.intervals, timeline.coverage)
        timeline.intervals, timeline.coverage = [], []
        return findings
