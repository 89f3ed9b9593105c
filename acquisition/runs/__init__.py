"""The run folder: a journal, the frames, the landings and a picture."""

from .counting import Counting
from .detections import write_landings
from .frames import Frames
from .journal import is_run
from .measurements import write_measurements
from .opening import refuse_existing, refuse_resuming
from .recorder import CountingWriter
from .recording import RecordingWriter
from .recount import Recount
from .recovery import open_run, record_crash
from .replay import Replay
from .run import Run
from .scans import gather_scans
from .spans import Span, add_up
from .summary import Summary, summarise
from .tomograms import Tomogram, tomograms
from .writer import RunWriter

__all__ = [
    "Counting",
    "CountingWriter",
    "Frames",
    "RecordingWriter",
    "Recount",
    "Replay",
    "Run",
    "RunWriter",
    "Span",
    "Summary",
    "Tomogram",
    "add_up",
    "gather_scans",
    "is_run",
    "open_run",
    "record_crash",
    "refuse_existing",
    "refuse_resuming",
    "summarise",
    "tomograms",
    "write_landings",
    "write_measurements",
]
