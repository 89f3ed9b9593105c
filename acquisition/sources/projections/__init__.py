"""Tomographic scans in files: projections with their angles, flats and darks."""

from .opening import open_projections
from .scan import Projections, Series, average

__all__ = ["Projections", "Series", "average", "open_projections"]
