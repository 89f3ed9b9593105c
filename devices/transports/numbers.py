"""Numbers on their way to an instrument and back, which must not change on either."""

import re

from ..core.errors import LimitError
from .port import Refused

NUMBER = r"[-+]?(?:\d{1,40}(?:\.\d*)?|\.\d+)(?:[eE][-+]?0?\d\d?)?"
"""The pattern of a plain or exponent number. Unlike `float`, it takes no "nan" or "1e999"."""


def written(
    value: float, spec: str, unit: str = "", tolerance: float = 0.0, scale: float = 1.0
) -> str:
    """`value * scale` in the format `spec`, unless that is off by over 1 % and over `tolerance`."""
    text = format(value * scale + 0.0, spec)  # adding 0.0 takes the sign off -0.0
    if abs(float(text) / scale - value) > max(0.01 * abs(value), tolerance):
        asked, sent = (f"{number:g} {unit}".rstrip() for number in (value, float(text) / scale))
        raise LimitError(f"{asked} would be sent as {sent}, over 1 % off; choose a rounder value")
    return text


def resolution(spec: str, scale: float = 1.0) -> float:
    """The step between the values that `written` can give, or 0 if its decimals are not fixed."""
    decimals = re.search(r"\.(\d+)f$", spec)
    return 10 ** -int(decimals[1]) / scale if decimals else 0.0


def confirm(sent: float, held: float, unit: str = "", tolerance: float = 0.0) -> None:
    """Raises unless the value that was read back is the one that was sent."""
    if not abs(held - sent) <= max(1e-6 * abs(sent), tolerance):
        raise Refused(
            f"the instrument holds {held:g} {unit} after being sent {sent:g} {unit}; "
            "check its own limits, and that it is under remote control"
        )
