"""A simulated bench: one physical model, and devices that attach to it."""

from .artefacts import Artefacts
from .movie import SimulatedMovie
from .scene import Particle

__all__ = ["Artefacts", "Particle", "SimulatedMovie"]
