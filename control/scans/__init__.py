"""Scans, optimisers, and the means to keep settings and devices to oneself."""

from ..graphs import live
from ..safety import LockedError
from .alignment import autofocus, set_angle
from .blocks import lock, stash
from .optimisers import Optimum, maximise, minimise
from .scanning import latest_scan, scan
from .sweeps import sweep, within

__all__ = [
    "LockedError",
    "Optimum",
    "autofocus",
    "latest_scan",
    "live",
    "lock",
    "maximise",
    "minimise",
    "scan",
    "set_angle",
    "stash",
    "sweep",
    "within",
]
