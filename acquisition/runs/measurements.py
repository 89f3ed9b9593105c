"""The CSV file of measurements."""

import os
from collections.abc import Sequence

from ..calibration import result_columns
from ..records import Measurement
from .cells import cell, write_rows
from .drafts import drafting

_COLUMNS = {
    "label": "",
    "kind": "",
    "count": "d",
    "valid_time_s": ".3f",
    "valid_area_um2": ".1f",
    "flow_ul_min": ".6g",
    "rate": ".6g",
    "rate_error": ".6g",
    "rate_upper_95": ".6g",
    "rate_unit": "",
    "ended": "",
    "start_s": ".3f",
    "valid_frames": "d",
    "valid_area_px": ".1f",
}
_OF_A_REGION = ("count", "valid_area_um2", "valid_area_px", "rate", "rate_error", "rate_upper_95")


def write_measurements(path: str | os.PathLike[str], measurements: Sequence[Measurement]) -> None:
    """Writes a row for each, which ends with its regions and its cells of the sample sheet."""
    sheet = list(dict.fromkeys(name for one in measurements for name in one.row))
    regions = dict.fromkeys(name for one in measurements for name in one.regions)
    parts = [(region, name) for region in regions for name in _OF_A_REGION]
    header = ["measurement", *_COLUMNS, *(cell(f"region.{key}.{name}") for key, name in parts)]
    results = result_columns(measurements)
    header += [*map(cell, results), *(cell(f"sheet.{name}") for name in sheet)]
    rows = [
        [
            one.id,
            *(cell(getattr(one, name), spec) for name, spec in _COLUMNS.items()),
            *(
                cell(getattr(one.region(key), name), _COLUMNS[name]) if key in one.regions else None
                for key, name in parts
            ),
            *(cell(cells[number], ".4g") for cells in results.values()),
            *(cell(one.row.get(name)) for name in sheet),
        ]
        for number, one in enumerate(measurements)
    ]
    for row, one in zip(rows, measurements, strict=True):
        # So that the file is plain ASCII unless a user's own text is not.
        row[header.index("rate_unit")] = one.rate_unit.replace("²", "2") * (one.rate is not None)
    with drafting(path) as draft:
        write_rows(draft, header, rows, mark=not f"{header}{rows}".isascii())
