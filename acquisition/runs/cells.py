"""CSV that a spreadsheet shows as it was meant."""

import csv
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

# Also after a semicolon or a tab, at which some spreadsheets would split the cell.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])")
_NEGATIVE = re.compile(r"-\d+\.?\d*(?:[eE][-+]?\d+)?(?: [\w°/]+)?")


def cell(value: float | str | None, spec: str | None = None) -> str | None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    if isinstance(value, str):
        if (value[:1].isalnum() or value[:1] in "{") and ";" not in value and value.isprintable():
            return value  # as most are, and far quicker to tell
        return value if _NEGATIVE.fullmatch(value) else _FORMULA.sub(r"\1'", value)
    return None if value is None or value != value else format(value, spec or "")


def write_rows(
    file: Path, header: Sequence[object], rows: Iterable[Sequence[object]], *, mark: bool = False
) -> None:
    """`mark` adds the byte order mark, without which Excel misreads all that is not ASCII."""
    encoding = "utf-8-sig" if mark else "utf-8"
    with file.open("w", newline="", encoding=encoding, errors="replace") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(rows)
        stream.flush()
        os.fsync(stream)
