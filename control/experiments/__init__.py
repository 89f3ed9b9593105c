"""Measurements that tie a camera, processing and a run together."""

from .counter import Counter

__all__ = ["Counter"]
