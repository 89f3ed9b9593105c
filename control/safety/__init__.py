"""Interlocks, locks and the emergency stop."""

from .interlock import Check, Interlock
from .locks import LockedError, Locks
from .safety import Safety

__all__ = ["Check", "Interlock", "LockedError", "Locks", "Safety"]
