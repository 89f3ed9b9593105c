"""Compiles plain Python functions over pixels to OpenCL."""

from .function import kernel, maths
from .images import position
from .source import CompileError

__all__ = ["CompileError", "kernel", "maths", "position"]
