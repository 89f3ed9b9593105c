"""General operations, from which graphs are built."""

from .filters import bin2, gaussian, gaussian_taps, total

__all__ = ["bin2", "gaussian", "gaussian_taps", "total"]
