"""Moving and keeping frames.

The ring, file sources and runs are imported by name, as `stretto.acquisition.ring`,
`stretto.acquisition.sources` and `stretto.acquisition.runs`, so that each loads only what it needs.
"""

from ..devices import FrameInfo, StrettoError
from .batch import Batch
from .records import Evidence, Findings, Interval, Landing, Tally

__all__ = [
    "Batch",
    "Evidence",
    "Findings",
    "FrameInfo",
    "Interval",
    "Landing",
    "StrettoError",
    "Tally",
]
