"""Testing drivers: a fake instrument that misbehaves on request, and the conformance suite."""

from .fake import FakeInstrument

__all__ = ["FakeInstrument"]
