"""Graphs of stages whose data stays on the device."""

from .graph import Graph
from .host import Host
from .kernel import Kernel, source_beside
from .sparse import Sparse
from .stage import LANES, Source, Stage, Tap

__all__ = ["LANES", "Graph", "Host", "Kernel", "Source", "Sparse", "Stage", "Tap", "source_beside"]
