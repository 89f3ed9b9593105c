"""Running users' code against a rig: jobs, and the check that every call is awaited."""

from .awaits import Awaits, MissingAwait, PendingCall, PendingStream
from .job import Ending, Job, Outcome

__all__ = ["Awaits", "Ending", "Job", "MissingAwait", "Outcome", "PendingCall", "PendingStream"]
