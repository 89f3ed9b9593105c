"""Detection of single particles as they land."""

from .detector import Detector
from .settings import FEWEST_FRAMES, DetectorSettings

__all__ = ["FEWEST_FRAMES", "Detector", "DetectorSettings"]
