"""Runs the detector over recordings, with progress, and writes what it found."""

import contextlib
import csv
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from ...acquisition import (
    Batch,
    Findings,
    Interval,
    Landing,
    Spread,
    StrettoError,
    Tally,
    bare_patches,
)
from ...acquisition.runs import (
    Recount,
    is_run,
    open_run,
    summarise,
    write_landings,
    write_measurements,
)
from ...acquisition.runs.drafts import drafting
from ...acquisition.sources import Movie
from ...devices import magnitude
from ...processing.landings import (
    FACTS,
    FEATURES,
    FEWEST_FRAMES,
    Described,
    Detector,
    DetectorSettings,
    choose_averaging,
    runtime_for,
    stated_settings,
    with_areas,
)
from ...processing.opencl import runtimes
from ...processing.scale import Read, Recording, workers
from .bar import progress
from .exits import complain, say
from .recordings import Reading, for_each, places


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


Follow = Callable[[int], Iterator[Findings]]
"""Gives a stretch's findings, with ids from some number on."""


def find_landings(
    paths: Sequence[Path],
    reading: Reading,
    request: Request,
    out: Path,
    *,
    withdrawn: bool,
    device: str | None,
    cluster: str | None = None,
) -> None:
    targets = places(paths, out, ".csv")
    for target in targets:
        _check_output(target)
    alone = cluster is None and len(runtimes(device)) == 1
    with contextlib.ExitStack() as stack:
        # Several inputs are all checked first, and would hold too much if they stayed open.
        keep = stack if alone and len(paths) == 1 else None
        inputs = [
            of_run(path, reading, request)
            if is_run(path)
            else [of_movie(path, reading, request, keep)]
            for path in paths
        ]
        stretches = [(stretch.recording, stretch.settings) for own in inputs for stretch in own]
        if alone:
            where = runtime_for(stretches[0][1].launch, device).name
            follows: Iterator[Follow] = (partial(follow, *each, device) for each in stretches)
        else:
            from ...processing.scale.landings import findings_in_pieces

            crew = stack.enter_context(workers(cluster, device))
            where, follows = crew.name, findings_in_pieces(crew, stretches)

        def tasks() -> Iterator[Callable[[], None]]:
            for path, own, target in zip(paths, inputs, targets, strict=True):
                pairs = zip(own, follows, strict=False)
                total = sum(stretch.recording.length for stretch in own)
                options = {"withdrawn": withdrawn, "outlines": own[0].settings.outlines}
                yield partial(_write, path, pairs, total, target, where, **options)
                for _ in pairs:  # Those that a failure has left.
                    pass

        for_each(paths, out, tasks())


def follow(
    recording: Recording, settings: DetectorSettings, device: str | None, first_id: int
) -> Iterator[Findings]:
    (rows, columns), dtype = recording.shape, recording.dtype
    chosen = runtime_for(settings.launch, device)
    with (
        recording.open() as read,
        Detector((rows, columns), dtype, settings, first_id=first_id, runtime=chosen) as detector,
    ):
        yield from detector.follow(read(None, 0))


def _write(
    path: Path,
    stretches: Iterable[tuple[Stretch, Follow]],
    total: int,
    out: Path,
    where: str,
    *,
    withdrawn: bool,
    outlines: bool,
) -> None:
    tallies: list[Tally] = []
    spreads: list[Spread] = []
    intervals: list[Interval] = []
    recount = Recount(open_run(path) if is_run(path) else None)

    def landings(
        advance: Callable[[int], None], outline: Callable[[Findings], object]
    ) -> Iterator[tuple[int, Landing]]:
        next_id = 0
        for (recording, settings, counting), findings_from in stretches:
            new_spread = partial(Spread, recording.shape, settings.mask, settings.regions)
            tallies.append(Tally())
            spreads.append(new_spread())
            for findings in findings_from(next_id):
                tallies[-1] = findings.tally
                advance(sum(tally.frames for tally in tallies))
                intervals.extend(findings.intervals)
                next_id = max([next_id, *(landing.id + 1 for landing in findings.landings)])
                outline(findings)
                spreads[-1].hear(findings.landings)
                recount.hear(counting, findings, settings.pixel_size, new_spread)
                yield from ((counting, landing) for landing in findings.landings)
        if not any(tally.valid_frames for tally in tallies):
            causes = ", ".join(dict.fromkeys(interval.cause for interval in intervals))
            hint = " Pixels must be brightness, with no background subtracted." * ("dark" in causes)
            hint += " Frames repeat exactly: a made-up movie needs noise." * ("frozen" in causes)
            raise StrettoError(f"No frame of {path} is fit for counting ({causes}).{hint}")

    written = [out, *[out.with_stem(f"{out.stem}-outlines")] * outlines]
    with (
        progress("Detecting", total) as advance,
        _outlining(written[1]) if outlines else contextlib.nullcontext(id) as outline,
    ):
        write_landings(out, landings(advance, outline), withdrawn=withdrawn, owners=recount.owners)
    if measurements := recount.measurements():
        name = "measurements" if out.stem == "detections" else f"{out.stem}-measurements"
        written.append(out.with_stem(name))
        write_measurements(written[-1], measurements)
    summary, flags = summarise(tallies, intervals), bare_patches(zip(spreads, tallies, strict=True))
    summary = msgspec.structs.replace(summary, measurements=measurements, flags=flags)
    say(f"{summary}\n{'Device':<13}{where}")
    say(f"{'Written':<13}{', '.join(map(str, written))}")


@contextlib.contextmanager
def _outlining(path: Path) -> Generator[Callable[[Findings], None]]:
    """Gives a function that writes the confirmed landings' features, and outlines as WKT."""

    def add(findings: Findings) -> None:
        known = {one.landing: one for one in findings.evidence if isinstance(one, Described)}
        for landing in findings.landings:
            if landing.state == "confirmed":
                corners = [f"{x:.2f} {y:.2f}" for x, y in known[landing.id].outline.tolist()]
                place = landing.id, landing.frame, f"{landing.x:.2f}", f"{landing.y:.2f}"
                polygon = f"POLYGON (({', '.join([*corners, corners[0]])}))"
                table.writerow([*place, *known[landing.id].features, polygon])

    with drafting(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["id", "frame", "x", "y", *FEATURES, "outline"])
        yield add


def _check_output(out: Path) -> None:
    if out.name.lower() in ("detections.csv", "measurements.csv") and is_run(out.parent):
        raise StrettoError(f"{out} belongs to a run, which is never overwritten. Change --out.")
    if out.suffix.lower() != ".csv":  # So that a slip of the hand cannot replace a recording.
        raise StrettoError(f"--out must name a .csv file, not {out}.")


def of_run(path: Path, reading: Reading, request: Request) -> list[Stretch]:
    reading.refuse_for_run(path)
    countings, stretches = open_run(path).countings, list[Stretch]()
    for n, c in enumerate(countings):
        if length := len(c.frames):
            opener = partial(_counting, path.absolute(), n)
            recording = Recording(str(path), c.shape, c.dtype, length, opener)
            stretches.append(Stretch(recording, request.over(c.settings, recording), c.id))
    if not stretches:
        raise StrettoError(f"The run {path} has no recorded frames to analyse.")
    for counting in countings:
        for note in counting.notes:
            complain(f"{path}, counting {counting.id}: {note}", "Note")
    return stretches


@contextlib.contextmanager
def _counting(path: Path, index: int) -> Generator[Read]:
    yield open_run(path).countings[index].batches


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
