"""Runs the detector over a recording, with progress, and writes what it found."""

import contextlib
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from ...acquisition import Batch, Interval, Landing, StrettoError, Tally
from ...acquisition.runs import (
    Recount,
    Run,
    is_run,
    open_run,
    summarise,
    write_landings,
    write_measurements,
)
from ...devices import magnitude
from ...processing.landings import FEWEST_FRAMES, Detector, DetectorSettings
from ...processing.opencl import runtime
from .exits import complain, say
from .recordings import Reading, progress


class Request(NamedTuple):
    """The options that replace a recording's own detector settings."""

    polarity: Literal["bright", "dark"] | None
    pixel_size: str | None
    threshold: float | None
    full_scale: float | None
    black_level: float | None

    def over(self, own: dict[str, Any]) -> DetectorSettings:
        given = {name: value for name, value in self._asdict().items() if value is not None}
        if self.pixel_size is not None:
            sides = [_amount("--pixel-size", side, "um") for side in self.pixel_size.split(",")]
            if len(sides) > 2:
                raise StrettoError(f"--pixel-size takes one length or two, not {len(sides)}.")
            given["pixel_size"] = sides[0], sides[-1]
        return msgspec.convert(own | given, DetectorSettings)


class _Stretch(NamedTuple):
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    settings: DetectorSettings
    length: int
    batches: Iterable[Batch]
    counting: int = 0


def find_landings(
    path: Path,
    reading: Reading,
    request: Request,
    out: Path,
    *,
    withdrawn: bool,
    device: str | None,
) -> None:
    _check_output(out)
    tallies: list[Tally] = []
    intervals: list[Interval] = []

    run = open_run(path) if is_run(path) else None
    recount = Recount(run)

    def landings(
        stretches: list[_Stretch], advance: Callable[[int], None]
    ) -> Iterator[tuple[int, Landing]]:
        next_id = 0
        for shape, dtype, settings, _, batches, counting in stretches:
            chosen = runtime(device)
            with Detector(shape, dtype, settings, first_id=next_id, runtime=chosen) as detector:
                for findings in detector.follow(batches):
                    advance(sum(tally.frames for tally in tallies) + findings.tally.frames)
                    intervals.extend(findings.intervals)
                    next_id = max([next_id, *(landing.id + 1 for landing in findings.landings)])
                    recount.hear(counting, findings, settings.pixel_size)
                    yield from ((counting, landing) for landing in findings.landings)
                tallies.append(detector.finish().tally)
        if not any(tally.valid_frames for tally in tallies):
            causes = ", ".join(dict.fromkeys(interval.cause for interval in intervals))
            hint = " Pixels must be brightness, with no background subtracted." * ("dark" in causes)
            raise StrettoError(f"No frame of {path} is fit for counting ({causes}).{hint}")

    with contextlib.ExitStack() as stack:
        if run:
            stretches = _of_run(run, path, reading, request)
        else:
            stretches = [stack.enter_context(_of_movie(path, reading, request))]
        advance = stack.enter_context(
            progress("Detecting", sum(stretch.length for stretch in stretches))
        )
        write_landings(
            out, landings(stretches, advance), withdrawn=withdrawn, owners=recount.owners
        )
    written = [out]
    if measurements := recount.measurements():
        name = "measurements" if out.stem == "detections" else f"{out.stem}-measurements"
        written.append(out.with_stem(name))
        write_measurements(written[1], measurements)
    summary = msgspec.structs.replace(summarise(tallies, intervals), measurements=measurements)
    say(f"{summary}\n{'Device':<13}{runtime(device).name}")
    say(f"{'Written':<13}{', '.join(map(str, written))}")


def _check_output(out: Path) -> None:
    if out.name.lower() in ("detections.csv", "measurements.csv") and is_run(out.parent):
        raise StrettoError(f"{out} belongs to a run, which is never overwritten. Change --out.")
    if out.suffix.lower() != ".csv":  # So that a slip of the hand cannot replace a recording.
        raise StrettoError(f"--out must name a .csv file, not {out}.")


def _of_run(run: Run, path: Path, reading: Reading, request: Request) -> list[_Stretch]:
    reading.refuse_for_run(path)
    countings = run.countings
    stretches = [
        _Stretch(c.shape, c.dtype, request.over(c.settings), len(c.frames), c.batches(), c.id)
        for c in countings
        if len(c.frames)
    ]
    if not stretches:
        raise StrettoError(f"The run {path} has no recorded frames to analyse.")
    for counting in countings:
        for note in counting.notes:
            complain(f"{path}, counting {counting.id}: {note}", "Note")
    return stretches


@contextlib.contextmanager
def _of_movie(path: Path, reading: Reading, request: Request) -> Generator[_Stretch]:
    rate = reading.frame_rate
    interval = None if rate is None else 1 / _amount("--frame-rate", rate, "Hz")
    with reading.open(path) as movie:
        if len(movie) < FEWEST_FRAMES:
            raise StrettoError(
                f"{path} is too short to analyse: it gives {len(movie)} "
                f"frame{'s' * (len(movie) != 1)}, and {FEWEST_FRAMES} or more are needed."
            )
        # The file's bit depth is not passed on: a dim recording would then count as dark.
        settings = request.over({"pixel_size": movie.pixel_size})
        batches = movie.batches() if interval is None else _retimed(movie.batches(), interval)
        yield _Stretch(movie.shape, movie.dtype, settings, len(movie), batches)


def _retimed(batches: Iterable[Batch], interval: float) -> Iterator[Batch]:
    for batch in batches:
        infos = [info._replace(time=info.number * interval) for info in batch.infos]
        yield Batch(batch.memory, batch.slots, infos)


def _amount(option: str, text: str, unit: str) -> float:
    try:
        value = magnitude(text.strip(), unit)
    except StrettoError as error:
        raise StrettoError(f"{option}: {error}") from None
    if value <= 0:
        raise StrettoError(f"{option} must be above 0, not {text.strip()}.")
    return value
