"""Tomography as an experiment: references, alignment, scans with live slices, and feedback."""

from .device import Tomograph
from .results import Alignment, Pace, Scan

__all__ = ["Alignment", "Pace", "Scan", "Tomograph"]
