"""Graphs of stages whose data stays on the device.

`Graph` and its nodes describe; stages are that description for one shape and pixel type; the
`Engine` runs them.
"""

from .custom import numpy_stage, opencl_stage
from .engine import Engine
from .graph import Graph
from .host import Host
from .kernel import Kernel, c_type, source_beside
from .maps import Fold, Map
from .nodes import Node, frames, operation, parameter, reading
from .profile import Profile
from .running import Result, RunningGraph
from .sparse import Sparse
from .stage import LANES, Constant, Run, Source, Stage, Tap, Wiring
from .text import image

__all__ = [
    "LANES",
    "Constant",
    "Engine",
    "Fold",
    "Graph",
    "Host",
    "Kernel",
    "Map",
    "Node",
    "Profile",
    "Result",
    "Run",
    "RunningGraph",
    "Source",
    "Sparse",
    "Stage",
    "Tap",
    "Wiring",
    "c_type",
    "frames",
    "image",
    "numpy_stage",
    "opencl_stage",
    "operation",
    "parameter",
    "reading",
    "source_beside",
]
