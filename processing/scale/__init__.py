"""Work that is too much for one device: tiles, several devices, and a dask cluster.

Graphs come here by themselves, from `Graph.start`.
"""

from .pieces import Read, Recording
from .workers import Prepare, Workers, workers

__all__ = ["Prepare", "Read", "Recording", "Workers", "workers"]
