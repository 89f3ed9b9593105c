"""Loops that hold a quantity where it belongs."""

from .cadence import frame_timeout
from .exposure import ExposureLoop
from .exposure_rule import ExposureRule
from .lighting import Lighting

__all__ = ["ExposureLoop", "ExposureRule", "Lighting", "frame_timeout"]
