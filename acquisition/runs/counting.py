"""One stretch of counting or of plain recording, read back."""

import json
import math
import mmap
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...devices import FrameInfo, StrettoError
from ..batch import Batch
from ..records import Interval, Landing, Tally
from ..ring import Gap
from ..spread import Spread
from .frames import Frames, read_pages
from .journal import Journal
from .tiff import Stack

_ROWS_AT_ONCE = 4096


class Counting:
    """A stretch of counting: how it was set, what it found, and its frames.

    One that has a `label` is a plain recording, which found nothing.
    """

    def __init__(self, journal: Journal, row: tuple[int, str, str, int, int, str, int]) -> None:
        self.id, self.camera, settings, rows, columns, dtype, pages_per_file = row
        self.settings: dict[str, Any] = json.loads(settings)
        self.label: str | None = self.settings.get("label")
        self.shape = (rows, columns)
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        if self.dtype.kind not in "uif" or min(rows, columns, pages_per_file) < 1:
            raise StrettoError(f"The journal of {journal.folder} has a damaged counting: {row}.")
        self.stack = Stack(journal.folder, self.id, self.shape, self.dtype, pages_per_file)
        self._journal = journal

    def __repr__(self) -> str:
        return f"<Counting {self.id} on {self.camera}, {self.shape[1]}×{self.shape[0]}>"

    @property
    def tally(self) -> Tally:
        """The detector's latest totals."""
        tally = self._one("tally FROM tallies WHERE counting = ?")
        known = {
            key: value for key, value in json.loads(tally or "{}").items() if value is not None
        }
        return msgspec.convert(known, Tally)

    @property
    def gaps(self) -> list[Gap]:
        """The frames that the live detector missed."""
        rows = self._journal.rows(
            "SELECT first, last, cause FROM gaps WHERE counting = ? AND reader = 'detector' "
            "ORDER BY first",
            self.id,
        )
        return [Gap(*row) for row in rows]

    @property
    def frames(self) -> Frames:
        return Frames([(self.stack, self.recorded)])

    @property
    def recorded(self) -> int:
        """How many frames both the journal and the files have."""
        if not (pages := self.stack.whole_pages()):  # or the whole log would be searched
            return 0
        journalled = self._one(
            "page + 1 FROM frames WHERE counting = ? AND page NOT NULL ORDER BY number DESC LIMIT 1"
        )
        return min(journalled or 0, pages)

    @property
    def outcome(self) -> str:
        """One of "completed", "unfinished" and, for a plain recording, "interrupted"."""
        ended = self._one(
            "json_extract(data, '$.outcome') FROM events "
            "WHERE kind = 'recording' AND json_extract(data, '$.recording') = ?"
        )
        return ended or ("completed" if self._finished else "unfinished")

    def positions(self, parameter: str) -> NDArray[Any]:
        """Each recorded frame's `number` and `time`, and a parameter's `value` for it, or NaN."""
        if parameter not in (known := self.settings.get("positions", {})):
            names = ", ".join(known) or "none"
            raise StrettoError(f"{self} has no positions of {parameter!r}. It has: {names}.")
        values: dict[int, float] = {}
        for (text,) in self._journal.rows(
            "SELECT data FROM events "
            "WHERE kind = 'positions' AND json_extract(data, '$.recording') = ?",
            self.id,
        ):
            data = json.loads(text)
            values.update(zip(data["frames"], data["values"][parameter], strict=True))
        table: Any = self._journal.table(
            "number:i8 time:f8 value:f8",
            "(SELECT *, NULL AS value FROM frames) WHERE counting = ? AND page < ? ORDER BY number",
            *(self.id, self.recorded),
        )
        table["value"] = [values.get(number, math.nan) for number in table["number"].tolist()]
        return table

    @property
    def notes(self) -> list[str]:
        """Why a new analysis may differ from the live one."""
        absent = self._one(
            "count(*) FROM frames WHERE counting = ? AND analysed AND ifnull(page >= ?, 1)",
            self.recorded,
        )
        notes = ["counting had not finished"] * (self.outcome == "unfinished")
        if absent:
            notes.append(f"the recording lacks {absent:,} of the frames that were counted live")
        return notes

    @property
    def span(self) -> tuple[int, int] | None:
        """The numbers of the first and the last frame, if there were any."""
        first, last = (
            self._one(f"{end}(number) FROM frames WHERE counting = ?") for end in ("min", "max")
        )
        return None if first is None else (first, last)

    def times(self, numbers: ArrayLike) -> NDArray[np.float64]:
        """When frames were taken, for plots: interpolated across gaps and in long countings."""
        first, last = self.span or (0, 0)
        known = self._journal.table(
            "number:i8 time:f8",
            "frames WHERE counting = ? AND time NOT NULL "
            "AND (number IN (?, ?) OR number % ? = 0) ORDER BY number",
            *(self.id, first, last, (last - first) // 5000 + 1),
        )
        wanted = np.asarray(numbers, np.float64)
        return np.interp(wanted, known["number"], known["time"]) if len(known) else wanted * np.nan

    def spread(self, x: ArrayLike, y: ArrayLike) -> Spread:
        """Of landings at these places."""
        spread = Spread(self.shape, self.settings.get("mask", ()), self.settings.get("regions", {}))
        spread.add(x, y)
        return spread

    def landings(self, first: int = 0, most: int | None = None) -> list[Landing]:
        """In their latest states, from the id `first` on, so that a live run can be followed."""
        columns = ", ".join(Landing.__struct_fields__)
        rows = self._journal.rows(
            f"SELECT {columns} FROM landings WHERE id >= ? AND counting = ? ORDER BY id LIMIT ?",
            *(first, self.id, -1 if most is None else most),
        )
        return [Landing(*row) for row in rows]

    @property
    def intervals(self) -> list[Interval]:
        rows = self._journal.rows(
            "SELECT first, last, cause FROM intervals WHERE counting = ? ORDER BY rowid", self.id
        )
        return [Interval(*row) for row in rows]

    def at(self, number: int, *, recorded: bool = False) -> tuple[FrameInfo, int | None] | None:
        """The last frame up to a number, if there is one, and its index in `frames`."""
        rows = self._journal.rows(
            "SELECT page, number, time, exposure, revision, disturbance FROM frames "
            "WHERE counting = ? AND number <= ? AND ifnull(page, 1e18) < ? "
            "ORDER BY number DESC LIMIT 1",
            *(self.id, number, self.recorded if recorded else math.inf),
        )
        return (_info(*rows[0][1:]), rows[0][0]) if rows else None

    def batches(
        self, size: int | None = None, start: int = 0, *, as_live: bool = True
    ) -> Iterator[Batch]:
        """The recorded frames, with the infos that they had. Each batch overwrites the last.

        `as_live` leaves out the frames that the live detector missed, so that a new analysis
        finds the same landings. The first `start` of those that remain are skipped.
        """
        if not (recorded := self.recorded):
            raise StrettoError(
                f"Counting {self.id} of {self._journal.folder} has no recorded frames to analyse. "
                "Its landings are in detections.csv."
            )
        size = size or max(1, min(64, (32 << 20) // self.stack.frame_bytes))
        memory: NDArray[Any] = np.ndarray(
            (size, *self.shape), self.dtype, mmap.mmap(-1, size * self.stack.frame_bytes)
        )
        # Frames that the detector had yet to reach when a run crashed were not missed.
        reached = -math.inf
        if as_live and self._finished:
            reached = math.inf
        elif as_live:
            reached = self._one(
                "ifnull(max(number), ?2) FROM frames WHERE counting = ?1 AND analysed", reached
            )
        after = -math.inf
        while rows := self._journal.rows(
            "SELECT page, number, time, exposure, revision, disturbance FROM frames "
            "WHERE counting = ? AND number > ? AND page < ? AND (analysed OR number > ?) "
            "ORDER BY number LIMIT ? OFFSET ?",
            *(self.id, after, recorded, reached, size * math.ceil(_ROWS_AT_ONCE / size), start),
        ):
            after, start = rows[-1][1], 0
            for first in range(0, len(rows), size):
                chunk = rows[first : first + size]
                read_pages(self.stack, [row[0] for row in chunk], memory)
                infos = [_info(*row[1:]) for row in chunk]
                yield Batch(memory, range(len(chunk)), infos)

    @property
    def _finished(self) -> bool:
        return bool(self._one("finished FROM tallies WHERE counting = ?"))

    def _one(self, selection: str, *values: object) -> Any:
        return self._journal.rows(f"SELECT (SELECT {selection})", self.id, *values)[0][0]


def _info(number: int, time: float | None, exposure: float | None, *rest: Any) -> FrameInfo:
    """SQLite keeps NaN as NULL."""
    time, exposure = (math.nan if value is None else value for value in (time, exposure))
    return FrameInfo(number, time, exposure, *rest)
