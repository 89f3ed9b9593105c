"""Frames in shared memory: one camera writes, and many readers in any process read."""

from .lease import Gap, Lease, add_gap
from .reader import Reader
from .remote import attach
from .ring import Ring

__all__ = ["Gap", "Lease", "Reader", "Ring", "add_gap", "attach"]
