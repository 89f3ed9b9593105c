"""Runs stages on one device: their program, their buffers and the transfers."""

from .engine import Engine, check_frames, frames_in
from .outlet import Outlet
from .pool import TooLarge
from .profile import Profile
from .program import Program, compiled, in_order, timing

__all__ = [
    "Engine",
    "Outlet",
    "Profile",
    "Program",
    "TooLarge",
    "check_frames",
    "compiled",
    "frames_in",
    "in_order",
    "timing",
]
