"""Frames in, landings out: the pipeline on the device, joined to the decisions on the host."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ...acquisition import Batch, Findings, FrameInfo, StrettoError, Tally
from ..graph import Engine, Source, Stage
from ..opencl import Runtime
from ..opencl import runtime as best_runtime
from ..statistics import steadiness
from .pipeline import most_peaks, pipeline
from .settings import BLOCK, DELAY, SMALLEST_SIDE, DetectorSettings
from .sighting import HEAD, Sighting
from .timeline import Timeline
from .tracker import Tracker
from .validity import OPENING, Validity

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
        engine: Callable[[list[Stage], Runtime], Any] = Engine,
    ) -> None:
        """`engine` runs the stages. scale/landings.py gives its own, to run them elsewhere."""
        if min(shape) < SMALLEST_SIDE:
            raise StrettoError(
                f"Frames of {shape[1]}×{shape[0]} are too small to find landings in: "
                f"each side needs {SMALLEST_SIDE} pixels or more."
            )
        self._settings, self._most_peaks = settings, most_peaks(shape)
        # The outermost rows have no bins, but a landing there still shows in the next ones.
        self._bin_area = math.prod(shape) / ((shape[0] // 2 - 2) * (shape[1] // 2))
        self._validity = Validity(settings.full_scale, math.prod(shape))
        self._timeline = Timeline()
        self._tracker = Tracker(settings, self._timeline, first_id)
        self._infos: list[FrameInfo] = []  # Of the frames that are not judged yet.
        self._opening = np.empty((0, 16), np.float32)
        self._frames = self._planned = self._steps = 0
        self._numbers = range(0)
        self._motion, self._spoiled_by = 0.0, "start"
        self._ended = False
        sink = pipeline(Source(shape, dtype), settings, self._plan, self._on_peaks)
        self._graph: Engine = engine([sink], runtime or best_runtime())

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
            self._graph.pad((DELAY + 1) * BLOCK)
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

    def _plan(self, motions: NDArray[np.float32]) -> NDArray[np.int32]:
        steps = range(self._planned, self._planned + len(motions) // BLOCK)
        self._planned = steps.stop
        if steps.start < OPENING:  # No earlier step has a boundary, so none waits for this.
            motions = self._opening = np.concatenate([self._opening, motions])
            if steps.stop < OPENING:
                return np.zeros((len(steps), 2), np.int32)
        infos, self._infos = self._infos[: len(motions)], self._infos[len(motions) :]
        causes: list[str] = []
        if whole := len(infos) // BLOCK * BLOCK:  # After the end, the rest is padding.
            frames = steadiness(motions[:whole])
            causes = self._validity.judge(infos[:whole], frames)
            self._motion, self._spoiled_by = float(frames.shift[-BLOCK:].max()), causes[-1]
        for n in range(len(motions) // BLOCK):
            cause = causes[n] if n < len(causes) else "end"
            self._timeline.add(infos[n * BLOCK : (n + 1) * BLOCK], cause)
        return np.array([self._timeline.windows(step) for step in steps], np.int32)

    def _on_peaks(
        self, headers: NDArray[np.int32], items: NDArray[np.int32], records: NDArray[np.float32]
    ) -> None:
        first = self._steps
        self._steps += len(headers)
        entries, places = np.nonzero(records[:, :, 0])
        heads = records[entries, places, :HEAD].tolist()
        sightings: list[list[Sighting]] = [[] for _ in range(len(headers))]
        owners: list[int] = items[entries].tolist()
        for item, head, entry, place in zip(
            owners, heads, entries.tolist(), places.tolist(), strict=True
        ):
            sightings[item].append(Sighting(first + item, head, records[entry, place]))
        for step, (peaks, bins) in enumerate(headers[:, :2].tolist(), first):
            if step >= OPENING - 1:
                self._tracker.step(step, sightings[step - first])
                self._timeline.finish_step(
                    step, bins * self._bin_area * (peaks <= self._most_peaks)
                )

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
            spoiled_by=self._spoiled_by,
        )
        findings = Findings(
            tally, tracker.landings, tracker.evidence, timeline.intervals, timeline.coverage
        )
        tracker.landings, tracker.evidence, timeline.intervals, timeline.coverage = [], [], [], []
        return findings
