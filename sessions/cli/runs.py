"""What `stretto runs` prints."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import msgspec

from ...acquisition.calibration import calibrate, read_calibration
from ...acquisition.exports import (
    Listing,
    clock,
    date,
    description,
    event_counts,
    export,
    legible,
    list_runs,
    listing_of,
    missing_frames,
    protocol_of,
)
from ...acquisition.runs import Run, is_run, open_run
from ...devices import StrettoError
from .bar import progress
from .exits import complain, say

_HOME = Path("runs")
_HEADINGS = "Run", "Started", "Took", "Outcome", "Protocol", "Landings", "Measurements", "Frames"
_NUMERIC = {"Took", "Landings", "Measurements", "Frames"}


def print_list(folder: Path, as_json: bool) -> None:
    found = [] if folder == _HOME and not folder.exists() else list_runs(folder)
    if as_json:
        return say(json.dumps([*map(msgspec.structs.asdict, found)], indent=1))
    if not found:
        return say(f"There are no runs in {folder}.")
    print_listings(found)


def print_listings(found: Sequence[Listing]) -> None:
    rows = [
        (
            *(one_line(one.name), date(one.started), clock(one.duration_s), one.outcome),
            one_line(one.protocol),
            "" if one.landings is None else f"{one.landings:,}",
            *(f"{count:,}" if count else "" for count in (one.measurements, one.frames)),
        )
        for one in found
    ]
    print_table(_HEADINGS, rows, _NUMERIC)
    for one in found:
        if one.outcome == "unreadable":
            complain(one_line(f"{one.name}: {one.message}"), "Warning")


def print_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], numeric: Collection[str] = ()
) -> None:
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    for row in (headings, *rows):
        cells = zip(row, widths, headings, strict=True)
        say("  ".join(f"{c:{'<>'[h in numeric]}{width}}" for c, width, h in cells).rstrip())


def print_run(path: Path | None, as_json: bool, calibration: Path | None = None) -> None:
    run = _find(path, calibration)
    if as_json:
        return say(description(run))
    listing, metadata, kinds = listing_of(run), run.metadata, event_counts(run)
    arguments: dict[str, Any] = protocol_of(metadata).get("arguments") or {}
    held = {"events": sum(kinds.values()), "steps finished": kinds.get("step end")}
    held |= {f"{kind}s": kinds.get(kind) for kind in ("pause", "scan", "clip", "warning")}
    countings = [
        f"{one.id}: {one.camera}, {one.shape[1]}×{one.shape[0]} {one.dtype}"
        + (", pixels of {:g}×{:g} µm".format(*s) if (s := one.settings.get("pixel_size")) else "")
        + f", {one.recorded:,} frames recorded"
        + f" as {one.label}" * bool(one.label)
        for one in run.recordings
    ]
    _print(
        Run=[str(run.path)],
        Started=[f"{date(listing.started)}, for {clock(listing.duration_s)}"],
        Protocol=[listing.protocol, *(f"{key} = {value!r}" for key, value in arguments.items())],
        Resumed=[*map(_resumed, metadata.get("resumed", []))],
    )
    outcome, *totals = legible(run.summary).splitlines()
    say(outcome)
    _print(Why=listing.message.splitlines())
    for line in totals:
        say(line)
    _print(
        Problem=[missing_frames(run)],
        **{"Countings" if run.countings else "Recordings": countings},
        Journal=[", ".join(f"{name}: {count:,}" for name, count in held.items() if count)],
    )


def _resumed(past: dict[str, Any]) -> str:
    why = (past["message"] or "").strip().rpartition("\n")[2]
    ending = "been interrupted" if past["outcome"] == "interrupted" else past["outcome"]
    return f"{date(past['at'])}, having {ending}" + f": {why}" * bool(why)


def export_run(path: Path | None, out: Path, calibration: Path | None, **options: Any) -> None:
    run = _find(path, calibration)
    running = run.outcome == "running"
    with progress("Exporting") as advance:
        export(run, out, progress=advance, **options)
    _wrote(run, out, running)


def report_run(path: Path | None, out: Path | None, calibration: Path | None) -> None:
    from ...acquisition.report import write_report

    run = _find(path, calibration)
    running, out = run.outcome == "running", out or Path(f"{run.path.resolve().name}.html")
    write_report(run, out)
    _wrote(run, out, running)


def calibrate_runs(paths: Sequence[Path], out: Path, without: Sequence[str]) -> None:
    from ...acquisition.report import unknowns, write_calibration

    folders = [_find(path).path for path in paths or [None]]
    calibration = calibrate(folders, without)
    files = write_calibration(calibration, out, folders)
    say(legible(calibration))
    samples = (one for _, one in unknowns(calibration, folders))
    _print(
        Samples=[line for one in samples for line in str(one).split("\n")],
        Written=[", ".join(map(str, files))],
    )


def _find(path: Path | None, calibration: Path | None = None) -> Run:
    if calibration:
        return Run(_find(path).path, read_calibration(calibration))
    if path is None:
        if not (_HOME.exists() and (found := list_runs(_HOME))):
            raise StrettoError(f"There are no runs in {_HOME.absolute()}. Name a run's folder.")
        return open_run(found[0].path)
    return open_run(_HOME / path if not is_run(path) and is_run(_HOME / path) else path)


def _wrote(run: Run, out: Path, running: bool) -> None:
    say(one_line(f"Wrote {out}, from {run.path}."))
    if missing := missing_frames(run):
        complain(missing, "Warning")
    if running:
        complain("The run was still going on, so this holds only what it had so far.", "Note")


def _print(**entries: list[str]) -> None:
    for label, lines in entries.items():
        for number, line in enumerate(filter(None, lines)):
            say(f"{label * (number == 0):<13}{one_line(line)}")


def one_line(text: str) -> str:
    return " ".join(legible(text).splitlines())
