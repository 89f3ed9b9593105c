"""Loops that hold a quantity where it belongs."""

from .cadence import frame_timeout
from .disturbances import Disturbances
from .exposure import ExposureLoop
from .exposure_rule import ExposureRule
from .lighting import Lighting

__all__ = ["Disturbances", "ExposureLoop", "ExposureRule", "Lighting", "frame_timeout"]
