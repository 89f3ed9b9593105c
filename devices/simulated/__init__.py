"""A simulated bench: one physical model, and devices that attach to it."""

from .artefacts import Artefacts
from .beamline import SimulatedBeamline
from .bench import Bench, SimulatedBench
from .camera import SimulatedCamera
from .instruments import SimulatedBath, SimulatedLaser, SimulatedPump
from .mechanics import SimulatedShutter, SimulatedStage, SimulatedValve
from .movie import SimulatedMovie
from .scene import Particle

__all__ = [
    "Artefacts",
    "Bench",
    "Particle",
    "SimulatedBath",
    "SimulatedBeamline",
    "SimulatedBench",
    "SimulatedCamera",
    "SimulatedLaser",
    "SimulatedMovie",
    "SimulatedPump",
    "SimulatedShutter",
    "SimulatedStage",
    "SimulatedValve",
]
