"""The one line to an instrument: framing, deadlines, resync and reconnection for every driver."""

from .line import SerialLine
from .numbers import NUMBER, confirm, written
from .port import NoReply, Refused

__all__ = ["NUMBER", "NoReply", "Refused", "SerialLine", "confirm", "written"]
