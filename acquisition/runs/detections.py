"""The CSV file of landings."""

import contextlib
import csv
import os
import sqlite3
from collections.abc import Iterable

from ...devices import StrettoError
from ..records import Landing
from .drafts import drafting

_NUMBERS = {
    "frame": "d",
    "x": ".3f",
    "y": ".3f",
    "contrast": ".5g",
    "score": ".2f",
    "sigma": ".2f",
    "id": "d",
    "time_s": ".6f",
    "x_um": ".4f",
    "y_um": ".4f",
}
_WHERE_KNOWN = {"time_s", "x_um", "y_um"}


def write_landings(
    path: str | os.PathLike[str], landings: Iterable[Landing], *, withdrawn: bool = False
) -> int:
    """Writes the confirmed landings in order of frame, and returns how many rows that made.

    With `withdrawn`, those come too, and each row has a state and a reason. The file appears
    only when `landings` has ended well.
    """
    columns = [*_NUMBERS, *(["state", "reason"] if withdrawn else [])]
    states = {"confirmed", "withdrawn"} if withdrawn else {"confirmed"}
    rows = (
        [_cell(name, getattr(landing, name)) for name in columns]
        for landing in landings
        if landing.state in states
    )
    # A database with no name sorts any number of rows in little memory, and leaves nothing behind.
    with drafting(path) as draft, contextlib.closing(sqlite3.connect("")) as sorter:
        try:
            sorter.execute(f"CREATE TABLE rows ({', '.join(columns)})")
            marks = ", ".join("?" * len(columns))
            count = sorter.executemany(f"INSERT INTO rows VALUES ({marks})", rows).rowcount
            columns = [
                name
                for name in columns
                if name not in _WHERE_KNOWN
                or sorter.execute(f"SELECT count({name}) FROM rows").fetchone()[0]
            ]
            with draft.open("w", newline="", encoding="utf-8") as file:
                writer = csv.writer(file, lineterminator="\n")
                writer.writerow(columns)
                order = "frame + 0, y + 0, x + 0"
                writer.writerows(
                    sorter.execute(f"SELECT {', '.join(columns)} FROM rows ORDER BY {order}")
                )
                file.flush()
                os.fsync(file)
        except sqlite3.Error as error:
            raise StrettoError(f"Cannot sort the landings for {path}: {error}.") from None
    return max(count, 0)


def _cell(name: str, value: float | str | None) -> str | None:
    if isinstance(value, str):
        # A spreadsheet would run it as a formula.
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return None if value is None or value != value else format(value, _NUMBERS[name])
