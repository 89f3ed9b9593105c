"""Graphs that run on a camera's frames: as devices of the rig, or in the user's process."""

from .device import Image, LiveGraph, NamedGraph
from .own import live

__all__ = ["Image", "LiveGraph", "NamedGraph", "live"]
