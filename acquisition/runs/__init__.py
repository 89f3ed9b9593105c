"""The run folder: a journal, the frames, the landings and a picture."""

from .counting import Counting
from .detections import write_landings
from .frames import Frames
from .journal import is_run
from .recorder import CountingWriter
from .recovery import open_run, record_crash
from .replay import Replay
from .run import Run
from .summary import Summary, summarise
from .writer import RunWriter, refuse_existing

__all__ = [
    "Counting",
    "CountingWriter",
    "Frames",
    "Replay",
    "Run",
    "RunWriter",
    "Summary",
    "is_run",
    "open_run",
    "record_crash",
    "refuse_existing",
    "summarise",
    "write_landings",
]
