"""Compiles plain Python functions over pixels to OpenCL."""

from .function import kernel
from .images import position
from .source import CompileError

__all__ = ["CompileError", "kernel", "position"]
