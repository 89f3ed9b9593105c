"""Runs the detector over recordings, with progress, and writes what it found."""

import contextlib
import csv
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import msgspec

from ...acquisition import Findings, Interval, Landing, Spread, StrettoError, Tally, bare_patches
from ...acquisition.runs import (
    Recount,
    is_run,
    open_run,
    summarise,
    write_landings,
    write_measurements,
)
from ...acquisition.runs.drafts import drafting
from ...processing.landings import (
    FEATURES,
    Described,
    Detector,
    DetectorSettings,
    runtime_for,
)
from ...processing.opencl import runtimes
from ...processing.scale import Recording, workers
from .bar import progress
from .exits import say
from .recordings import Reading, for_each, places
from .stretches import Request, Stretch, of_movie, of_run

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
