"""Lengths and times as files state them. pint would take longer to load than a movie to read."""

import math
import re

_MICROMETRES = {
    **dict.fromkeys(("µm", "μm", "um", "\\u00b5m", "micron", "micrometer", "micrometre"), 1.0),
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 1e-3),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1e3),
    **dict.fromkeys(("m", "meter", "metre"), 1e6),
    "cm": 1e4,
    "inch": 25_400.0,
}
_SECONDS = {
    **dict.fromkeys(("s", "sec", "second"), 1.0),
    **dict.fromkeys(("ms", "msec", "millisecond"), 1e-3),
    **dict.fromkeys(("µs", "μs", "us", "\\u00b5s", "usec", "microsecond"), 1e-6),
    **dict.fromkeys(("min", "minute"), 60.0),
    **dict.fromkeys(("h", "hr", "hour"), 3600.0),
    "ns": 1e-9,
}


def _convert(value: str | float | None, unit: str, factors: dict[str, float]) -> float:
    unit = re.sub(r"(?<=[a-z]{3})s$", "", unit.strip().lower())  # "microns", but not "ms"
    try:
        return math.nan if value is None else float(value) * factors[unit]
    except (KeyError, ValueError):
        return math.nan


def micrometres(value: str | float | None, unit: str) -> float:
    """NaN where the value or its unit is missing or unknown."""
    return _convert(value, unit, _MICROMETRES)


def seconds(value: str | float | None, unit: str) -> float:
    """NaN where the value or its unit is missing or unknown."""
    return _convert(value, unit, _SECONDS)
