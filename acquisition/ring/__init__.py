"""Frames in shared memory: one camera writes, and many readers in any process read."""

from .lease import Gap, Lease
from .reader import Reader
from .remote import attach
from .ring import Ring

__all__ = ["Gap", "Lease", "Reader", "Ring", "attach"]
