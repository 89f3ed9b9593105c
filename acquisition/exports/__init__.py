"""Lists runs, and exports them as CSV, NeXus, OME-TIFF and OME-Zarr."""

from .formats import export
from .listing import Listing, list_runs

__all__ = ["Listing", "export", "list_runs"]
