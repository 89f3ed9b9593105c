"""The CSV file of landings."""

import contextlib
import os
import sqlite3
from collections.abc import Iterable

from ...devices import StrettoError
from ..records import Landing
from .cells import cell, write_rows
from .drafts import drafting
from .spans import Owners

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
    "position_error": ".3f",
    "contrast_error": ".2g",
    "region": "",
}
_WHERE_KNOWN = {"time_s", "x_um", "y_um", "position_error", "contrast_error", "region"}


def write_landings(
    path: str | os.PathLike[str],
    landings: Iterable[Landing | tuple[int, Landing]],
    *,
    withdrawn: bool = False,
    owners: Owners | None = None,
) -> int:
    """Writes the confirmed landings in order of frame, and returns how many rows that made.

    With `withdrawn`, those and the particles that left come too, and each row has a state and a
    reason. A run's landings come with their counting, by which they are sorted first and `owners`
    finds their measurement. The file appears only when `landings` has ended well.
    """
    fields = [*_NUMBERS, *(["state", "reason"] if withdrawn else [])]
    columns = [*fields, *(["measurement", "label"] if owners else [])]
    states = {"confirmed", "withdrawn", "left"} if withdrawn else {"confirmed"}
    placed = (item if isinstance(item, tuple) else (0, item) for item in landings)
    rows = (
        [
            counting,
            *(cell(getattr(landing, name), _NUMBERS.get(name)) for name in fields),
            *map(cell, owners.of(counting, landing.frame) if owners else ()),
        ]
        for counting, landing in placed
        if landing.state in states
    )
    # A database with no name sorts any number of rows in little memory, and leaves nothing behind.
    with drafting(path) as draft, contextlib.closing(sqlite3.connect("")) as sorter:
        try:
            sorter.execute(f"CREATE TABLE rows (counting, {', '.join(columns)})")
            marks = ", ".join("?" * (1 + len(columns)))
            count = sorter.executemany(f"INSERT INTO rows VALUES ({marks})", rows).rowcount
            columns = [
                name
                for name in columns
                if name not in _WHERE_KNOWN
                or sorter.execute(f"SELECT count(nullif({name}, '')) FROM rows").fetchone()[0]
            ]
            order = "counting, frame + 0, y + 0, x + 0"
            ordered = sorter.execute(f"SELECT {', '.join(columns)} FROM rows ORDER BY {order}")
            write_rows(draft, columns, ordered)
        except sqlite3.Error as error:
            raise StrettoError(f"Cannot sort the landings for {path}: {error}.") from None
    return max(count, 0)
