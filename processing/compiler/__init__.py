"""Compiles plain Python functions over pixels to OpenCL."""

from .function import kernel, maths
from .images import position

__all__ = ["kernel", "maths", "position"]
