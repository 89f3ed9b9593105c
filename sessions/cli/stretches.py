"""What the detector is to be run over: the frames of a file or a run, with their settings."""

import contextlib
import re
from collections.abc import Generator, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from ...acquisition import Batch, StrettoError
from ...acquisition.runs import open_run
from ...acquisition.sources import Movie
from ...devices import magnitude
from ...processing.landings import (
    FACTS,
    FEWEST_FRAMES,
    DetectorSettings,
    choose_averaging,
    runtime_for,
    stated_settings,
    with_areas,
)
from ...processing.scale import Read, Recording
from .exits import complain
from .recordings import Reading


class Request(NamedTuple):
    """The options that replace a recording's own detector settings."""

    polarity: Literal["bright", "dark"] | None
    pixel_size: str | None
    threshold: float | None
    full_scale: float | None
    black_level: float | None
    averaging: str | None = None
    mask: list[str] | None = None
    regions: list[str] | None = None
    device: str | None = None
    settings: Path | None = None
    outlines: bool | None = None

    @property
    def size(self) -> tuple[float, float] | None:
        if self.pixel_size is None:
            return stated_settings(self.settings).get("pixel_size") if self.settings else None
        sides = [amount("--pixel-size", side, "um") for side in self.pixel_size.split(",")]
        if len(sides) > 2:
            raise StrettoError(f"--pixel-size takes one length or two, not {len(sides)}.")
        return sides[0], sides[-1]

    def over(self, own: dict[str, Any], recording: Recording) -> DetectorSettings:
        plain = "polarity", "threshold", "full_scale", "black_level"
        given = {name: value for name in plain if (value := getattr(self, name)) is not None}
        given["outlines"] = bool(self.outlines)
        if self.settings:
            own = {name: own[name] for name in FACTS if name in own}
            own |= msgspec.to_builtins(stated_settings(self.settings))
            given["outlines"] |= own.get("outlines", False)
        chosen = self.averaging == "auto" or (self.averaging is None and "averaging" not in own)
        if self.averaging is not None and not chosen:
            if not re.fullmatch(r"\d{1,9}", self.averaging):
                raise StrettoError(
                    f'--averaging takes a number of frames or "auto", not {self.averaging!r}.'
                )
            given["averaging"] = int(self.averaging)
        if size := self.size:
            given["pixel_size"] = size
        settings = msgspec.convert(own | given, DetectorSettings)
        settings = with_areas(settings, recording.shape, self.mask, self._regions())
        if chosen:
            with contextlib.ExitStack() as stack:
                read = cache(lambda: stack.enter_context(recording.open()))  # Only if it is tried.
                first = runtime_for(settings.launch, self.device)
                count = choose_averaging(lambda: read()(None, 0), recording.length, settings, first)
            settings = msgspec.structs.replace(settings, averaging=count)
        return settings

    def _regions(self) -> dict[str, list[str]] | None:
        regions: dict[str, list[str]] = {}
        for text in self.regions or ():
            name, _, part = (word.strip() for word in text.partition("="))
            if not (name and part):
                raise StrettoError(
                    f"--region takes NAME=X,Y,WIDTH,HEIGHT or NAME=IMAGE, not {text!r}."
                )
            regions.setdefault(name, []).append(part)
        return regions or None


class Stretch(NamedTuple):
    recording: Recording
    settings: DetectorSettings
    counting: int = 0


def of_run(path: Path, reading: Reading, request: Request) -> list[Stretch]:
    """Its countings or, if it has none, its plain recordings."""
    reading.refuse_for_run(path)
    run, stretches = open_run(path), list[Stretch]()
    countings = run.countings or run.recordings
    for c in countings:
        if length := len(c.frames):
            opener = partial(_counting, path.absolute(), c.id)
            recording = Recording(str(path), c.shape, c.dtype, length, opener)
            own = {k: v for k, v in c.settings.items() if c.label is None or k in FACTS}
            stretches.append(Stretch(recording, request.over(own, recording), c.id))
    if not stretches:
        raise StrettoError(f"The run {path} has no recorded frames to analyse.")
    for counting in countings:
        for note in counting.notes:
            complain(f"{path}, counting {counting.id}: {note}", "Note")
    return stretches


@contextlib.contextmanager
def _counting(path: Path, id: int) -> Generator[Read]:
    yield next(each for each in open_run(path).recordings if each.id == id).batches


def of_movie(
    path: Path, reading: Reading, request: Request, keep: contextlib.ExitStack | None = None
) -> Stretch:
    """With `keep`, the file stays open until that ends, and the recording is for this process."""
    interval = stated_interval(reading)
    with contextlib.ExitStack() as briefly:
        movie = (keep or briefly).enter_context(reading.open(path))
        recording, settings, _ = of_open_movie(path, movie, interval, request)
    anew = partial(_movie, path.expanduser().absolute(), reading, interval)
    return Stretch(recording if keep else recording._replace(opener=anew), settings)


def of_open_movie(path: Path, movie: Movie, interval: float | None, request: Request) -> Stretch:
    if len(movie) < FEWEST_FRAMES:
        raise StrettoError(
            f"{path} is too short to analyse: it gives {len(movie)} "
            f"frame{'s' * (len(movie) != 1)}, and {FEWEST_FRAMES} or more are needed."
        )
    opened = partial(contextlib.nullcontext, _timed(movie, interval))
    recording = Recording(str(path), movie.shape, movie.dtype, len(movie), opened)
    # The file's bit depth is not passed on: a dim recording would then count as dark.
    return Stretch(recording, request.over({"pixel_size": movie.pixel_size}, recording))


def stated_interval(reading: Reading) -> float | None:
    rate = reading.frame_rate
    return None if rate is None else 1 / amount("--frame-rate", rate, "Hz")


@contextlib.contextmanager
def _movie(path: Path, reading: Reading, interval: float | None) -> Generator[Read]:
    with reading.open(path, quiet=True) as movie:
        yield _timed(movie, interval)


def _timed(movie: Movie, interval: float | None) -> Read:
    def retimed(size: int | None, start: int) -> Iterator[Batch]:
        for batch in movie.batches(size, start):
            infos = [info._replace(time=info.number * (interval or 0)) for info in batch.infos]
            yield Batch(batch.memory, batch.slots, infos)

    return movie.batches if interval is None else retimed


def amount(option: str, text: str, unit: str) -> float:
    try:
        value = magnitude(text.strip(), unit)
    except StrettoError as error:
        raise StrettoError(f"{option}: {error}") from None
    if value <= 0:
        raise StrettoError(f"{option} must be above 0, not {text.strip()}.")
    return value
