"""The lock that tells a run that is being written from one whose writer died.

It is an empty SQLite database, because SQLite locks files alike on every system. The lock goes
with its process; the file goes only when the run has been finished.
"""

import contextlib
import sqlite3
from pathlib import Path

from .journal import connect

CLAIM = ".unfinished"


class Claim:
    """Locks a folder's existing claim file, or raises `sqlite3.OperationalError`."""

    def __init__(self, folder: Path, patience: float) -> None:
        self._file = folder / CLAIM
        self._connection = connect(self._file, timeout=patience)
        try:
            self._connection.execute("PRAGMA journal_mode = OFF")
            self._connection.execute("BEGIN EXCLUSIVE")
        except sqlite3.Error:
            self._connection.close()
            raise

    def release(self, *, finished: bool) -> None:
        self._connection.close()
        if finished:
            with contextlib.suppress(OSError):
                self._file.unlink()


def is_claimed(folder: Path) -> bool:
    try:
        with contextlib.closing(connect(folder / CLAIM, "mode=ro", timeout=0)) as connection:
            connection.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False
