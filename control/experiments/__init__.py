"""Measurements that tie a camera, processing and a run together."""

from .analysis import Analysis, Audience
from .counter import Counter
from .measuring import SETTLING
from .tomography import Tomograph

__all__ = ["SETTLING", "Analysis", "Audience", "Counter", "Tomograph"]
