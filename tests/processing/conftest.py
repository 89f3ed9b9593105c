import pytest
from stretto.acquisition import Batch, FrameInfo
from stretto.processing.graph import Graph, Host
from stretto.processing.opencl import runtime


@pytest.fixture
def evaluate():
    """Runs frames through a stage, and returns all its items."""

    def run(stage, frames, size=None, chunk=None):
        items = []
        with Graph([Host("keep", items.extend, [stage])], runtime(), chunk) as graph:
            for start in range(0, len(frames), size or len(frames)):
                slots = range(len(frames))[start:][:size]
                graph.feed(Batch(frames, slots, [FrameInfo(n) for n in slots]))
            graph.drain()
        return items

    return run
