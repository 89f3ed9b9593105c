"""Moving and keeping frames.

The ring, file sources and runs are imported by name, as `stretto.acquisition.ring`,
`stretto.acquisition.sources` and `stretto.acquisition.runs`, so that each loads only what it needs.
"""

from ..devices import FrameInfo, StrettoError, parse_toml
from .batch import Batch
from .cores import usable_cores
from .estimates import Concentration, SizeClass, Sizes
from .pages import page_aligned
from .records import Coverage, Evidence, Findings, Interval, Landing, Measurement, Region, Tally
from .spread import Spread, bare_patches

__all__ = [
    "Batch",
    "Concentration",
    "Coverage",
    "Evidence",
    "Findings",
    "FrameInfo",
    "Interval",
    "Landing",
    "Measurement",
    "Region",
    "SizeClass",
    "Sizes",
    "Spread",
    "StrettoError",
    "Tally",
    "bare_patches",
    "page_aligned",
    "parse_toml",
    "usable_cores",
]
