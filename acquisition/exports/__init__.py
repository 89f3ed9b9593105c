"""Lists runs, and exports them as CSV, NeXus, OME-TIFF and OME-Zarr."""

from .formats import export
from .listing import Listing, event_counts, list_runs, listing_of, missing_frames, protocol_of
from .tables import description
from .text import clock, date, legible

__all__ = [
    "Listing",
    "clock",
    "date",
    "description",
    "event_counts",
    "export",
    "legible",
    "list_runs",
    "listing_of",
    "missing_frames",
    "protocol_of",
]
