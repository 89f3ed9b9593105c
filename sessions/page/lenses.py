"""The ways to make an image to look at from a camera's frames."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from ...acquisition import StrettoError
from ...acquisition.ring import Lease, Reader
from .pictures import Shot
from .ratio import Ratio

if TYPE_CHECKING:
    from ...processing import Graph

Lens = Callable[[Lease, bool], Shot | None]
"""Takes frames, and is told whether anybody waits for the result."""
Optics = Callable[[Reader, ExitStack], Lens]


def raw(reader: Reader, stack: ExitStack) -> Lens:
    return lambda lease, _: Shot(lease[-1].copy(), *lease.infos[-1][:2])


def ratio(reader: Reader, stack: ExitStack) -> Lens:
    averages = Ratio(reader.shape)

    def lens(lease: Lease, wanted: bool) -> Shot | None:
        for index in range(len(lease)):
            averages.add(lease[index])
        return Shot(averages.image(), *lease.infos[-1][:2]) if wanted else None

    return lens


def output(graph: "Graph", name: str, parameters: Callable[[], Mapping[str, float]]) -> Optics:
    """A second copy of the rig's graph, which costs the rig's process nothing."""

    def optics(reader: Reader, stack: ExitStack) -> Lens:
        running = stack.enter_context(graph.start(reader.shape, reader.dtype))

        def lens(lease: Lease, _: bool) -> Shot | None:
            running.set(**parameters())
            for result in reversed(running.feed(lease)):
                if name in result:
                    image: Any = result[name]
                    if image.ndim != 2:
                        raise StrettoError(f"{name} is no image: its shape is {image.shape}")
                    return Shot(image.astype("f4"), *result.info[:2])

        return lens

    return optics
