"""Talking to instruments."""

from .core.errors import StrettoError
from .core.frames import FrameInfo, Slots

__all__ = ["FrameInfo", "Slots", "StrettoError"]
