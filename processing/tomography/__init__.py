"""Tomography, as operations of a graph."""

from .centre import find_centre
from .corrections import attenuation, remove_outliers, remove_rings, retrieve_phase, transmission
from .laminography import laminogram
from .slices import reconstruct

__all__ = [
    "attenuation",
    "find_centre",
    "laminogram",
    "reconstruct",
    "remove_outliers",
    "remove_rings",
    "retrieve_phase",
    "transmission",
]
