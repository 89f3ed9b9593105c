"""Numbers for each frame, computed on the device: readings, brightness and motion."""

from .meter import FrameStatistics, Meter
from .motion import Steadiness, brightness, motion, steadiness
from .readings import mean, sharpness, within

__all__ = [
    "FrameStatistics",
    "Meter",
    "Steadiness",
    "brightness",
    "mean",
    "motion",
    "sharpness",
    "steadiness",
    "within",
]
