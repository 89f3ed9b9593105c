"""Detection of single particles as they land."""

from .areas import with_areas
from .averaging import choose_averaging
from .detector import Detector
from .settings import FEWEST_FRAMES, DetectorSettings

__all__ = ["FEWEST_FRAMES", "Detector", "DetectorSettings", "choose_averaging", "with_areas"]
