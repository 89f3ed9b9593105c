"""Makes a run's folder and keeps all that happens in it."""

import contextlib
import importlib.metadata
import itertools
import os
import platform
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Literal, Self

import msgspec

from ...devices import Event, StrettoError
from ..records import Measurement
from ..ring import Ring
from .claim import CLAIM, Claim
from .detections import write_landings
from .journal import (
    ADD_PROBLEM,
    FORMAT,
    JOURNAL,
    SET_METADATA,
    Journal,
    JournalWriter,
    create_journal,
    to_json,
)
from .recorder import CountingWriter
from .recovery import DETECTIONS, conclude, finish, mend, write_tables
from .run import Run
from .spans import Span
from .summary import Summary
from .tiff import Stack


def _now() -> str:
    return datetime.now().astimezone().isoformat(timespec="milliseconds")


def _software() -> dict[str, str]:
    versions = {"python": platform.python_version(), "system": platform.platform(terse=True)}
    for name in ("stretto", "numpy", "pyopencl", "trio", "pint", "pyzmq"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions


def _taken(path: str | os.PathLike[str]) -> StrettoError:
    return StrettoError(
        f"{path} already exists, and a run never overwrites anything. Name a new or empty folder."
    )


def refuse_existing(path: str | os.PathLike[str]) -> None:
    """Raises unless `path` is free for a run, so that a command can fail before it starts."""
    try:
        if any(Path(path).iterdir()):
            raise _taken(path)
    except FileNotFoundError:
        pass
    except OSError as error:
        raise StrettoError(f"Cannot make the run {path}: {error.strerror}.") from None


def _in_use(path: Path) -> StrettoError:
    return StrettoError(f"The run {path} is being written by another process. End that first.")


def refuse_resuming(run: Run) -> None:
    """Raises unless the run is one to go on with, so that a command can fail before it starts."""
    if (outcome := run.outcome) == "running":
        raise _in_use(run.path)
    if outcome == "completed":
        raise StrettoError(f"The run {run.path} has completed, so there is nothing to resume.")


def _clear(folder: Path, keep: bool) -> None:
    """Removes what a run that could not begin has made, so that its name can be used again."""
    with contextlib.suppress(OSError):
        for pattern in (CLAIM, DETECTIONS, ".journal.part*", f"{JOURNAL}*"):
            for file in folder.glob(pattern):
                file.unlink()
        if not keep:
            folder.rmdir()


class RunWriter:
    """A run. Opening, syncing and closing it wait for the disk; nothing else does.

    `rig` and `protocol` are kept as JSON. If the disk fails, `on_problem` is told why, from any
    thread, and whether that is fatal: counting can go on without frames, but not without a journal.
    With `resume`, it appends to a run that did not complete, whose `rig` and `protocol` stand.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        rig: object = None,
        protocol: object = None,
        on_problem: Callable[[str, bool], object] | None = None,
        resume: bool = False,
    ) -> None:
        self.path = Path(path).absolute()
        self.problems: list[str] = []
        self._on_problem = on_problem
        self._countings: list[CountingWriter] = []
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._close_lock = threading.Lock()
        self._summary: Summary | None = None
        self._earlier = 0, 0, 0  # countings, landings and measurements
        if resume:
            self._reopen()
        else:
            self._make(path, {"rig": rig, "protocol": protocol})
        self.event: Callable[[Event], None] = self._journal.events.append
        """Journals a command, a reading or anything else. Its data must not change afterwards."""
        self._measurements = itertools.count(self._earlier[2] + 1)
        self._news = threading.Event()
        self._exporter = threading.Thread(target=self._export, name="detections", daemon=True)
        self._exporter.start()

    def _make(self, path: str | os.PathLike[str], about: dict[str, object]) -> None:
        start = {"format": FORMAT, "started": _now(), "outcome": "running", "software": _software()}
        refuse_existing(path)
        try:
            existed = self.path.exists()
            self.path.mkdir(parents=True, exist_ok=True)
            (self.path / CLAIM).touch(exist_ok=False)
            with contextlib.ExitStack() as undo:
                undo.callback(_clear, self.path, existed)
                self._claim = Claim(self.path, patience=10)
                undo.callback(self._claim.release, finished=True)
                write_landings(self.path / DETECTIONS, [])
                create_journal(self.path, [(k, to_json(v)) for k, v in (start | about).items()])
                self._journal = JournalWriter(self.path, partial(self._report, fatal=True))
                undo.pop_all()
        except FileExistsError:  # another writer was quicker
            raise _taken(path) from None
        except (OSError, sqlite3.Error) as error:
            cause = getattr(error, "strerror", error)
            raise StrettoError(f"Cannot make the run {path}: {cause}.") from None

    def _reopen(self) -> None:
        run = Run(self.path)
        refuse_resuming(run)
        try:
            with contextlib.ExitStack() as undo:
                (self.path / CLAIM).touch()
                self._claim = Claim(self.path, patience=0.5)  # readers glance at it
                undo.callback(self._claim.release, finished=False)
                if not (self.path / CLAIM).exists() or run.metadata["outcome"] == "completed":
                    raise StrettoError(f"The run {self.path} was finished just now. Try again.")
                mend(run)
                past = run.metadata
                before = {key: past.get(key) for key in ("outcome", "message", "ended")}
                resumed = [
                    *past.get("resumed", []),
                    {"at": _now(), "software": _software(), **before},
                ]
                conclude(
                    run, {"outcome": "running", "message": "", "ended": None, "resumed": resumed}
                )
                self._earlier = Journal(self.path).rows(
                    "SELECT (SELECT ifnull(max(id), 0) FROM countings), "
                    "(SELECT ifnull(max(id) + 1, 0) FROM landings), "
                    "(SELECT ifnull(max(id), 0) FROM measurements)"
                )[0]
                self._journal = JournalWriter(self.path, partial(self._report, fatal=True))
                undo.pop_all()
        except (OSError, sqlite3.Error) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise _in_use(self.path) from None
            cause = getattr(error, "strerror", error)
            raise StrettoError(f"Cannot resume the run {self.path}: {cause}.") from None

    @property
    def next_id(self) -> int:
        """The id that the next counting's first landing should have."""
        return max([self._earlier[1], *(counting.next_id for counting in self._countings)])

    def next_measurement(self) -> int:
        """An id that no measurement of the run has."""
        return next(self._measurements)

    def measurement(self, measurement: Measurement, spans: Sequence[Span]) -> None:
        """Journals how a measurement stands, with those of its spans that have changed."""
        m = measurement
        self._journal.put(
            (
                "INSERT OR REPLACE INTO measurements VALUES {}",
                [(m.id, m.label, m.kind, to_json(m.row), m.ended)],
            ),
            ("INSERT OR REPLACE INTO spans VALUES {}", [*map(msgspec.structs.astuple, spans)]),
        )
        self._news.set()

    def describe(self, key: str, value: object) -> None:
        """Sets an entry of the run's metadata."""
        self._journal.put((SET_METADATA, [(key, to_json(value))]))

    def sync(self, timeout: float = 10) -> None:
        """Waits until all that was journalled so far would survive a power cut."""
        self._journal.sync(timeout)

    def counting(
        self, ring: Ring, settings: object, *, record: bool = True, camera: str = "camera"
    ) -> CountingWriter:
        """Starts a stretch of counting, with a reader for the detector and one for the recorder."""
        with self._lock:
            if self._closing.is_set():
                raise StrettoError(
                    f"The run {self.path} is closed, so nothing more can be counted."
                )
            number = self._earlier[0] + len(self._countings) + 1
            stack = Stack(self.path, number, ring.shape, ring.dtype)
            while stack.path(0).exists():  # of a counting that a crash kept out of the journal
                self._earlier = self._earlier[0] + 1, *self._earlier[1:]
                stack.counting += 1
            counting = CountingWriter(
                self._journal, stack, ring, record, self._report, self._news.set
            )
            row = (stack.counting, camera, to_json(settings), *ring.shape, ring.dtype.name)
            self._journal.put(("INSERT INTO countings VALUES {}", [(*row, stack.pages_per_file)]))
            self._countings.append(counting)
            return counting

    def close(
        self,
        outcome: Literal["completed", "failed", "interrupted"] = "completed",
        message: str = "",
    ) -> Summary:
        """Finishes the run, with its CSV and its picture. Later calls change nothing.

        A run that could not keep all that it should have has failed, whatever `outcome` says.
        """
        with self._close_lock:
            self._summary = self._summary or self._finish(outcome, message)
            return self._summary

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error is None:
            self.close()
        else:
            self.close("failed" if isinstance(error, Exception) else "interrupted", str(error))

    def _finish(self, outcome: str, message: str) -> Summary:
        with self._lock:
            self._closing.set()
        self._news.set()
        for counting in self._countings:
            counting.close()
        self._exporter.join()
        if not self._journal.close():
            self._report("The journal is incomplete, so the totals are too low.")

        def settle() -> None:
            ending = {"outcome": outcome, "message": message, "ended": _now()}
            if self.problems:
                ending |= {"outcome": "failed", "message": message or " ".join(self.problems)}
            conclude(Run(self.path), ending, self.problems)

        finished = False
        try:
            settle()
            finish(Run(self.path))
            finished = True
        except StrettoError as error:
            self._report(str(error))
            with contextlib.suppress(StrettoError):
                settle()
        finally:
            self._claim.release(finished=finished)
        try:
            summary = Run(self.path).summary
        except StrettoError as error:
            raise StrettoError(" ".join(self.problems) or str(error)) from None
        if self.problems:  # which the journal may not have been able to take
            return msgspec.structs.replace(summary, outcome="failed", problems=list(self.problems))
        return summary

    def _report(self, problem: str, fatal: bool = False) -> None:
        if problem in self.problems:
            return
        self.problems.append(problem)
        self._journal.put((ADD_PROBLEM, [(problem,)]))
        if self._on_problem:
            with contextlib.suppress(Exception):  # the journal outranks whoever listens
                self._on_problem(problem, fatal)

    def _export(self) -> None:
        """Keeps the CSVs close to the journal, so that even `kill -9` leaves them useful."""
        pause = 0.0
        while self._news.wait() and not self._closing.wait(max(1, pause)):
            self._news.clear()
            if self._closing.wait(0.1):  # by now the news has been committed
                return
            started = time.thread_time()
            try:
                write_tables(Run(self.path))
            except StrettoError:  # Windows refuses while a spreadsheet has the file open
                self._news.set()
            pause = 100 * (time.thread_time() - started)
