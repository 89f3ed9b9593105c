"""Measurements that tie a camera, processing and a run together."""

from .analysis import Analysis
from .counter import Counter
from .tomography import Tomograph

__all__ = ["Analysis", "Counter", "Tomograph"]
