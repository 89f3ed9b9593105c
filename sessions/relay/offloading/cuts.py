"""Where a graph can be cut in two, and which cut is best. Nothing here measures or sends."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from ....processing import Graph, frames
from ....processing.graph import Node

MARGIN = 0.9
"""A cut must bring a frame's time below this share of what it takes with no server."""


class Cost(NamedTuple):
    """What one frame takes with a certain cut."""

    here: float
    """Seconds on this computer."""
    size: int
    """Bytes over the link, both ways together."""
    there: float
    """Seconds on the server."""


def choose_cut(alone: float, costs: Sequence[Cost], speed: float) -> int | None:
    """The index of the best cut on a link of `speed` bytes a second, or None for no cut.

    The two computers and the link work at once, on different frames, so the slowest of the three
    sets the pace. Among cuts within a tenth of the best pace, that with the least delay wins.
    """
    times = [(here, size / speed, there) for here, size, there in costs]
    best = min(map(max, times), default=alone)
    good = [n for n, each in enumerate(times) if max(each) * MARGIN <= best]
    good = [n for n in good if max(times[n]) < MARGIN * alone]
    return min(good, key=lambda n: sum(times[n]), default=None)


def halves(graph: Graph, cut: Node) -> tuple[dict[str, Node], Graph] | None:
    """The outputs that need nothing after `cut`, and the rest, with `cut` as its frames.

    None if the rest is nothing, or needs more of a frame than `cut`.
    """
    earlier, later = {frames} - {cut}, {cut: frames}
    for node in graph.nodes:
        if node is cut:
            continue
        if not later.keys().isdisjoint(node.inputs):
            if not earlier.isdisjoint(node.inputs):
                return None
            later[node] = rewired(node, [later.get(each, each) for each in node.inputs])
        elif not earlier.isdisjoint(node.inputs):
            earlier.add(node)
    rest = {
        n: later[node] for n, node in graph.outputs.items() if node in later and node is not cut
    }
    kept = {name: node for name, node in graph.outputs.items() if name not in rest}
    return (kept, Graph(**rest)) if rest else None


def rewired(node: Node, inputs: Sequence[Node]) -> Node:
    """The same operation on other inputs."""
    new = iter(inputs)

    def swap(value: Any) -> Any:
        return next(new) if isinstance(value, Node) else value

    args = tuple(swap(value) for value in node.args)
    keywords = {key: swap(value) for key, value in node.keywords.items()}
    return dataclasses.replace(node, args=args, keywords=keywords)
