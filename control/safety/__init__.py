"""Interlocks and the emergency stop."""

from .interlock import Check, Interlock
from .safety import Safety

__all__ = ["Check", "Interlock", "Safety"]
