"""TIFF in its flavours."""

from .files import TiffSet, open_tiff

__all__ = ["TiffSet", "open_tiff"]
