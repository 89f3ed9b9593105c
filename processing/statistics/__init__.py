"""Numbers for each frame, computed on the device: brightness and motion."""

from .meter import FrameStatistics, Meter
from .motion import Steadiness, brightness, motion, steadiness

__all__ = ["FrameStatistics", "Meter", "Steadiness", "brightness", "motion", "steadiness"]
