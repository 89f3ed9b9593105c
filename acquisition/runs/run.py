"""A run, read back as arrays and tables."""

import contextlib
import json
import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ...devices import Event, StrettoError
from ..calibration import Calibration, assess
from ..records import Evidence, Interval, Landing, Measurement
from ..spread import Spread, bare_patches
from .claim import is_claimed
from .counting import Counting
from .detections import write_landings
from .drafts import drafting
from .frames import Frames
from .journal import Journal
from .scans import read_scans
from .spans import Owners, Span, add_up
from .summary import Summary, summarise

if TYPE_CHECKING:
    import xarray

Table = NDArray[np.void]

_LANDING = (
    "id:i8 frame:i8 x:f8 y:f8 contrast:f8 score:f8 sigma:f8 time_s:f8 x_um:f8 y_um:f8 "
    "position_error:f8 contrast_error:f8 region:O"
)
_PLACE = "counting:i8 measurement:i8"
_PLACED = (
    "(SELECT *, ifnull((SELECT iif(frame <= last, measurement, 0) FROM spans "
    "WHERE spans.counting = landings.counting AND first <= frame AND last >= first "
    "ORDER BY first DESC LIMIT 1), 0) AS measurement FROM landings)"
)
_BY_FRAME = "ORDER BY counting, frame, y, x"  # frame numbers start again after a resume
_SAMPLE = 4000
"""Landings that are enough to show a bare patch. All of a long run's would take seconds to read."""


class Run:
    """Made by `open_run`. Each attribute is read afresh, so a live run's tables grow."""

    def __init__(self, path: Path, calibration: Calibration | None = None) -> None:
        self.path, self._calibration = path.absolute(), calibration
        self._journal = Journal(self.path)

    def __repr__(self) -> str:
        return f"<Run {self.path}, {self.outcome}>"

    @property
    def metadata(self) -> dict[str, Any]:
        rows = self._journal.rows("SELECT key, value FROM metadata")
        return {key: json.loads(value) for key, value in rows}

    @property
    def outcome(self) -> str:
        """One of "running", "completed", "failed", "interrupted" and "crashed"."""
        alive = is_claimed(self.path)  # asked first, or a run that ends now would seem to crash
        outcome = self.metadata["outcome"]
        return "crashed" if outcome == "running" and not alive else outcome

    @property
    def message(self) -> str:
        """Why the run failed or was interrupted."""
        return self.metadata.get("message", "")

    @property
    def countings(self) -> list[Counting]:
        return [each for each in self.recordings if each.label is None]

    @property
    def recordings(self) -> list[Counting]:
        """The countings, and the plain recordings, which have a `label`."""
        rows = self._journal.rows("SELECT * FROM countings ORDER BY id")
        return [Counting(self._journal, row) for row in rows]

    @property
    def landings(self) -> Table:
        """The confirmed landings, in order of frame."""
        source = f"{_PLACED} WHERE state = 'confirmed' {_BY_FRAME}"
        return self._journal.table(f"{_LANDING} {_PLACE}", source)

    @property
    def confirmed(self) -> int:
        return self._journal.rows("SELECT count(*) FROM landings WHERE state = 'confirmed'")[0][0]

    def landings_in(self, first: int, last: int, counting: int | None = None) -> Table:
        """Those of `landings` from one frame number to another, however many others there are."""
        source = (
            f"{_PLACED} WHERE state = 'confirmed' AND frame BETWEEN ? AND ? AND counting IN "
            f"(SELECT id FROM countings WHERE id = ifnull(?, id)) {_BY_FRAME}"
        )
        place = int(first), int(last), None if counting is None else int(counting)
        return self._journal.table(f"{_LANDING} {_PLACE}", source, *place)

    @property
    def all_landings(self) -> Table:
        """With those that were withdrawn or left and, while counting, the provisional ones."""
        columns = f"{_LANDING} {_PLACE} state:O reason:O"
        return self._journal.table(columns, f"{_PLACED} {_BY_FRAME}")

    @property
    def intervals(self) -> Table:
        """The frames in which nothing counted, and why."""
        columns = "counting:i8 first:i8 last:i8 cause:O"
        return self._journal.table(columns, "intervals ORDER BY counting, first")

    @property
    def gaps(self) -> Table:
        """The frames that the detector or the recorder missed, and why."""
        columns = "counting:i8 reader:O first:i8 last:i8 cause:O"
        return self._journal.table(columns, "gaps ORDER BY counting, first, reader")

    @property
    def events(self) -> Table:
        """Every command and reading, in the order in which they came."""
        columns = "number:i8 time:f8 kind:O source:O data:O"
        events = self._journal.table(columns, "events ORDER BY rowid")
        data: Any = events["data"]
        for index, text in enumerate(data):
            data[index] = json.loads(text)
        return events

    def events_of(self, *kinds: str) -> list[Event]:
        """The events of these kinds, in order. The others cost no time."""
        rows = self._journal.rows(
            f"SELECT * FROM events WHERE kind IN ({', '.join('?' * len(kinds))}) ORDER BY rowid",
            *kinds,
        )
        return [Event(n, at, kind, source, json.loads(data)) for n, at, kind, source, data in rows]

    @property
    def continuation(self) -> tuple[int, float]:
        """The event number and the session's time at which a resumed run would go on now."""
        number, latest, first = self._journal.rows(
            "SELECT ifnull(max(number) + 1, 0), max(ifnull(max(time), 0), "
            "(SELECT ifnull(max(time), 0) FROM frames)), ifnull(min(time), 0) FROM events"
        )[0]
        # The time between counts too, unless the computer's clock has been set back.
        age = time.time() - datetime.fromisoformat(self.metadata["started"]).timestamp()
        return number, max(latest + 0.001, first + age)

    @property
    def measurements(self) -> list[Measurement]:
        """Each sample and blank, in the order in which they began."""
        for (digest,) in [] if self._calibration else self._journal.rows("SELECT * FROM digest"):
            with contextlib.suppress(msgspec.MsgspecError, TypeError):  # another release's
                return msgspec.msgpack.decode(digest, type=list[Measurement])
        frames = defaultdict[int, list[tuple[int, str]]](list)
        spans = self.spans  # first, so that a live run has every landing that they cover
        confirmed = "SELECT counting, frame, region FROM landings WHERE state = 'confirmed'"
        for counting, frame, region in self._journal.rows(confirmed) if spans else ():
            frames[counting].append((frame, region))
        rows = self._journal.rows("SELECT * FROM measurements ORDER BY id")
        plans = [
            Measurement(n, label, kind, json.loads(row), end) for n, label, kind, row, end in rows
        ]
        sizes = {counting.id: counting.settings.get("pixel_size") for counting in self.countings}
        return assess(self, add_up(plans, spans, frames, sizes))

    @property
    def calibration(self) -> Calibration | None:
        """The one that it was opened with, or else the last that the counter had."""
        kept = [] if self._calibration else self.events_of("calibration")
        return msgspec.convert(kept[-1].data, Calibration) if kept else self._calibration

    @property
    def spans(self) -> list[Span]:
        """The frames of each measurement: one span, or more where it was paused."""
        rows = self._journal.rows(
            "SELECT * FROM spans WHERE last >= first ORDER BY counting, first"
        )
        return [Span(*row, regions=json.loads(regions)) for *row, regions in rows]

    @property
    def scans(self) -> "list[xarray.Dataset]":
        """Each scan as a labelled array, finished or not."""
        return read_scans(self._journal)

    def readings(self, parameter: str) -> Table:
        """The values that a parameter such as "bath.temperature" was found to have."""
        numbers = (
            "SELECT source, time, json_extract(data, '$.value') AS value, "
            "ifnull(json_extract(data, '$.unit'), '') AS unit FROM events "
            "WHERE kind IN ('reading', 'change') "
            "AND json_type(data, '$.value') IN ('integer', 'real')"
        )
        source = f"({numbers} AND source = ?) ORDER BY time"
        if not len(readings := self._journal.table("time:f8 value:f8 unit:O", source, parameter)):
            names = self._journal.rows(f"SELECT DISTINCT source FROM ({numbers}) ORDER BY source")
            known = ", ".join(name for (name,) in names) or "none"
            raise StrettoError(f"{self.path} has no readings of {parameter!r}. It has: {known}.")
        return readings

    @property
    def frame_log(self) -> Table:
        """The time and settings of each frame that was analysed or recorded."""
        return self._journal.table(
            "counting:i8 number:i8 time:f8 exposure:f8 revision:i8 disturbance:O "
            "analysed:? recorded:?",
            "(SELECT *, page NOT NULL AS recorded FROM frames) ORDER BY counting, number",
        )

    @property
    def frames(self) -> Frames:
        """The recorded frames: one for each row of `frame_log` that says `recorded`."""
        return Frames([(counting.stack, counting.recorded) for counting in self.recordings])

    def evidence(self, landing: int, counting: int | None = None) -> Evidence:
        """The patch and trace of the landing with this id."""
        rows = self._journal.rows(
            "SELECT first_frame, width, patch, trace FROM evidence "
            "WHERE landing = ? AND counting = ifnull(?, counting)",
            int(landing),
            None if counting is None else int(counting),
        )
        if len(rows) != 1:
            fault = "several landings {}: name the counting" if rows else "no patch of landing {}"
            raise StrettoError(f"{self.path} has {fault.format(landing)}.")
        first_frame, width, *blobs = rows[0]
        patch, trace = (np.frombuffer(blob, "<f4").astype(np.float32) for blob in blobs)
        return Evidence(int(landing), patch.reshape(-1, width), trace, first_frame)

    @property
    def summary(self) -> Summary:
        countings, rows = self.countings, self._journal.rows
        tallies = [counting.tally for counting in countings]
        intervals = [Interval(*row) for row in rows("SELECT first, last, cause FROM intervals")]
        reasons = "SELECT reason, count(*) FROM landings WHERE state = 'withdrawn' GROUP BY reason"
        return msgspec.structs.replace(
            summarise(tallies, intervals),
            confirmed=self.confirmed,
            withdrawn=dict(rows(reasons)),
            lost=self._lost(),
            recorded=sum(each.recorded for each in self.recordings),
            outcome=self.outcome,
            measurements=self.measurements,
            problems=[text for (text,) in rows("SELECT text FROM problems ORDER BY rowid")],
            flags=bare_patches(zip(self._spreads(countings), tallies, strict=True)),
        )

    def export(self, path: str | os.PathLike[str], *, withdrawn: bool = False) -> int:
        """Writes the landings as CSV, and returns how many."""
        columns = ", ".join(Landing.__struct_fields__)
        with self._journal.query(f"SELECT counting, {columns} FROM landings") as rows:
            landings = ((counting, Landing(*row)) for counting, *row in rows)
            return write_landings(path, landings, withdrawn=withdrawn, owners=self.owners)

    @property
    def owners(self) -> Owners:
        """Tells to which measurement a frame belongs."""
        spans = self.spans
        return Owners(spans, dict(self._journal.rows("SELECT id, label FROM measurements")))

    def draw(self, path: str | os.PathLike[str]) -> None:
        """Draws the landing map and the count over time, as PNG."""
        if not (countings := self.countings):
            raise StrettoError(f"{self.path} has nothing to draw: it never counted.")
        from .picture import draw

        with drafting(path) as draft:
            draw(draft, self.path.name, self.summary, countings, self.all_landings, self.intervals)

    def _spreads(self, countings: list[Counting]) -> Iterator[Spread]:
        (ids,) = self._journal.rows("SELECT ifnull(max(id) + 1, 0) FROM landings")[0]
        chosen = json.dumps([*range(0, ids, ids // _SAMPLE + 1)])
        source = "landings WHERE id IN (SELECT value FROM json_each(?)) AND +state = 'confirmed'"
        places: Any = self._journal.table("counting:i8 x:f8 y:f8", source, chosen)
        for counting in countings:
            own = places[places["counting"] == counting.id]
            yield counting.spread(own["x"], own["y"])

    def _lost(self) -> dict[str, int]:
        """Frames by who lost them. Those that both readers missed for one cause count once."""
        lost = Counter[str]()
        for who, frames in self._journal.rows(
            "SELECT who, max(frames) FROM (SELECT counting, sum(last - first + 1) AS frames, "
            "CASE WHEN cause IN ('camera', 'disk') THEN cause "
            "WHEN cause = 'withheld' THEN 'recorder' ELSE reader END AS who "
            "FROM gaps GROUP BY counting, reader, who) GROUP BY counting, who"
        ):
            lost[who] += frames
        return dict(lost)
