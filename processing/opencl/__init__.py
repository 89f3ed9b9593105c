"""The OpenCL runtime: which device is used, its compiled programs, and fast uploads."""

from .choice import devices
from .pinning import Pinned
from .results import ResultMemory
from .runtime import Runtime, runtime
from .staging import Staging

__all__ = ["Pinned", "ResultMemory", "Runtime", "Staging", "devices", "runtime"]
