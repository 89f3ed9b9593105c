"""Testing drivers: a fake instrument that misbehaves on request, and the conformance suite."""

from .conformance import CONFORMANCE
from .fake import FakeInstrument
from .faults import LINE_FAULTS
from .subject import Subject

__all__ = ["CONFORMANCE", "LINE_FAULTS", "FakeInstrument", "Subject"]
