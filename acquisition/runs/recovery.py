"""Finishing a run, which its writer does, or else the first reader after a crash."""

import contextlib
import os
import sqlite3
from collections.abc import Mapping, Sequence
from pathlib import Path

from ...devices import StrettoError
from .claim import Claim
from .journal import ADD_EVENT, ADD_PROBLEM, JOURNAL, SET_METADATA, connect, insert, to_json
from .measurements import write_measurements
from .run import Run

DETECTIONS = "detections.csv"
MEASUREMENTS = "measurements.csv"
PICTURE = "landings.png"


def conclude(run: Run, ending: Mapping[str, object], problems: Sequence[str] = ()) -> None:
    """Journals how the run ended, and settles the landings that are still open."""
    try:
        with contextlib.closing(connect(run.path / JOURNAL)) as journal, journal:
            journal.execute(
                "UPDATE landings SET state = 'withdrawn', reason = 'counting was cut short' "
                "WHERE state = 'provisional'"
            )
            insert(journal, SET_METADATA, [(key, to_json(value)) for key, value in ending.items()])
            insert(journal, ADD_PROBLEM, [(problem,) for problem in problems])
    except sqlite3.Error as error:
        raise StrettoError(f"{run.path / JOURNAL} could not be written: {error}.") from None


def record_crash(
    path: str | os.PathLike[str], message: str, events: Sequence[tuple[float, str, str, object]]
) -> None:
    """Adds what was done after the writer's death, as time, kind, source and data."""
    run = Run(Path(path))
    try:
        with contextlib.closing(connect(run.path / JOURNAL)) as journal, journal:
            (first,) = journal.execute("SELECT ifnull(max(number) + 1, 0) FROM events").fetchone()
            rows = [(n, *event[:3], to_json(event[3])) for n, event in enumerate(events, first)]
            insert(journal, ADD_EVENT, rows)
    except sqlite3.Error as error:
        raise StrettoError(f"{run.path / JOURNAL} could not be written: {error}.") from None
    conclude(run, {"outcome": "crashed", "message": message})


def write_tables(run: Run) -> None:
    run.export(run.path / DETECTIONS)
    if measurements := run.measurements:
        write_measurements(run.path / MEASUREMENTS, measurements)


def finish(run: Run) -> None:
    """Writes the CSVs and the picture of a run that has concluded. It can be done twice."""
    write_tables(run)
    try:
        for counting in run.recordings:
            counting.stack.sync()
        for clip in run.path.glob("clips/*.tif"):
            with clip.open("r+b") as file:
                os.fsync(file)
    except OSError as error:
        raise StrettoError(f"The frames of {run.path} may not be on the disk: {error}.") from None
    if run.countings:
        run.draw(run.path / PICTURE)


def mend(run: Run) -> None:
    """Clears up what a writer that died may have left half done. The caller holds the claim."""
    for counting in run.recordings:
        counting.stack.trim()
    for draft in run.path.glob(".*.part"):
        draft.unlink()
    conclude(run, {"outcome": "crashed"} if run.metadata["outcome"] == "running" else {})


def open_run(path: str | os.PathLike[str]) -> Run:
    """Opens a run, also one that is being written. One that crashed is recovered first."""
    run = Run(Path(path))
    if not os.access(run.path, os.W_OK):
        return run
    try:
        claim = Claim(run.path, patience=0)
    except sqlite3.Error:  # it is finished, or its writer is alive
        return run
    finished = False
    try:
        with contextlib.suppress(OSError, StrettoError):  # it reads well enough unrecovered
            mend(run)
            finish(run)
            finished = True
    finally:
        claim.release(finished=finished)
    return run
