"""Measurements that tie a camera, processing and a run together."""

from .analysis import Analysis
from .counter import Counter

__all__ = ["Analysis", "Counter"]
