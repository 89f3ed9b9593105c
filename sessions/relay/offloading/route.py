"""The client's half: measures the cuts, and takes frames through the best one and the server."""

import math
import time
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from ....acquisition import Batch
from ....devices import LinkError, StrettoError
from ....processing import Graph, frames
from ....processing.graph import Node, Result, RunningGraph
from ..parcels import Pass
from ..partner import LONGEST
from ..port import Way
from . import recipes
from .cuts import Cost, choose_cut, halves
from .exchange import dump, load, seconds_a_frame

MOST_CUTS = 5
"""Each one that is tried costs a compilation on both computers."""
SILENCE = 1.0
"""Seconds past a multiple of the measured time, after which the link counts as down."""
_PIECE = 1 << 20
_AHEAD = 4
_CUT = " cut"
"""The output that crosses the link. No user's is named so."""


class Plan:
    """A graph's cuts for certain frames, and their costs. It outlasts connections."""

    def __init__(
        self, graph: Graph, shape: tuple[int, ...], dtype: Any, device: Any, cut: Node | None
    ) -> None:
        self.graph, self.forced = graph, cut is not None
        self._frames = shape, dtype
        self._device, self._stages = device, graph.stages(shape, dtype)
        self.period = math.lcm(*(stage.period for stage in self._stages.values()))
        self.alone = math.inf
        self.costs: dict[Node, Cost] = {}
        possible = [node for node in graph.nodes if self._crosses(node)]
        if cut is not None and cut not in possible:
            raise StrettoError(
                f"The graph cannot be cut after {cut!r}. A cut is an image, one for each frame, "
                "that is all that the later stages need of the frame."
            )
        self.cuts = sorted(possible, key=self.size)[:MOST_CUTS] if cut is None else [cut]

    def size(self, node: Node) -> int:
        shape, dtype = self.layout(node)
        return math.prod(shape) * np.dtype(dtype).itemsize

    def layout(self, node: Node) -> tuple[tuple[int, ...], str]:
        stage = self._stages[node]
        return stage.shape, np.dtype(self._frames[1] if node is frames else stage.dtype).str

    def head(self, cut: Node) -> "tuple[RunningGraph, set[str]] | None":
        """The first half and its parameters, or None if there is nothing to do here."""
        kept, _ = halves(self.graph, cut) or ({}, None)
        if cut is frames and not kept:
            return None
        graph = Graph(**kept, **{_CUT: cut})
        return graph.start(*self._frames, self._device), set(graph.parameters)

    def measure(self, cut: Node, there: float) -> None:
        here, (kept, _) = 0.0, halves(self.graph, cut) or ({}, None)
        if head := self.head(cut):
            with head[0] as running:
                here = seconds_a_frame(running, *self._frames)
        back = (node for name, node in self.graph.outputs.items() if name not in kept)
        self.costs[cut] = Cost(here, self.size(cut) + sum(map(self.size, back)), there)

    def _crosses(self, node: Node) -> bool:
        stage = self._stages[node]
        if len(stage.shape) < 2 or stage.period > 1:
            return False
        try:
            return bool(halves(self.graph, node) and Graph(cut=node))
        except StrettoError:  # it is not made from frames
            return False


class Route:
    """One connection's way through the server. After a LinkError it is of no further use."""

    cut: Node

    def __init__(self, way: Pass, plan: Plan) -> None:
        self.broken = False
        self._way, self._plan = Way(way, LONGEST), plan
        self._head: tuple[RunningGraph, set[str]] | None = None
        self._begun: deque[Result] = deque()
        """Results that wait for the server's outputs."""

    def prepare(self) -> bool:
        """Has the graph checked, chooses the cut and compiles. False if it is best done here."""
        plan, ask = self._plan, self._ask
        ask(10, "drop", None)
        ask(60, "load", recipes.write(plan.graph))
        for cut in plan.cuts:
            if cut not in plan.costs:
                plan.measure(cut, ask(120, "time", plan.graph.nodes.index(cut), *plan.layout(cut)))
        costs, speed = [plan.costs[cut] for cut in plan.cuts], self._speed()
        best = 0 if plan.forced else choose_cut(plan.alone, costs, speed)
        if best is None:
            return False
        self.cut, (_, size, there) = plan.cuts[best], costs[best]
        self._count = min(max(_PIECE // plan.size(self.cut), 1), 64)
        self._patience = SILENCE + 5 * self._count * (size / speed + there)
        self._head = plan.head(self.cut)
        ask(120, "start", plan.graph.nodes.index(self.cut), *plan.layout(self.cut))
        return True

    def feed(self, batch: Batch, parameters: Mapping[str, Any]) -> list[Result]:
        """In pieces, so that this computer, the link and the server work at once."""
        results: list[Result] = []
        count, ahead = min(self._count, math.ceil(len(batch) / _AHEAD)) or 1, 0
        if self._head:
            self._head[0].set(**{k: v for k, v in parameters.items() if k in self._head[1]})
        for first in range(0, len(batch), count):
            piece = slice(first, first + count)
            stack = self._begin(Batch(batch.memory, batch.slots[piece], batch.infos[piece]))
            if len(stack):
                self._way.send(dump(["feed", stack, parameters]))
                ahead += 1
            if ahead == _AHEAD:
                results += self._complete()
                ahead -= 1
        for _ in range(ahead):
            results += self._complete()
        return results

    def close(self) -> None:
        self.broken = True
        self._way.close()
        if self._head:
            self._head[0].close()

    def _begin(self, batch: Batch) -> Any:
        if self._head:
            self._begun += (results := self._head[0].feed(batch))
            return np.array(
                [result.pop(_CUT) for result in results], self._plan.layout(self.cut)[1]
            )
        for info in batch.infos:
            self._begun.append(result := Result())
            result.info = info
        return batch.memory[list(batch.slots)]

    def _complete(self) -> list[Result]:
        results: list[Result] = []
        for outputs in self._answer(self._patience):
            results.append(result := self._begun.popleft())
            result.update({k: v.copy() if np.ndim(v) else v for k, v in outputs.items()})
        return results

    def _speed(self) -> float:
        """Bytes a second, from ever larger messages until one takes a twentieth of a second."""

        def trip(size: int) -> float:
            ballast, began = np.random.default_rng(0).integers(0, 256, size, "u1"), time.monotonic()
            self._ask(30, "drop", ballast)
            return time.monotonic() - began

        delay, size = min(trip(1), trip(1)), 1 << 16
        while (took := trip(size) - delay) < 0.05 and size < 1 << 22:
            size *= 4
        # A first message also waits for TCP's window to open.
        return size / max(min(took, trip(size) - delay), 1e-4)

    def _ask(self, seconds: float, *request: Any) -> Any:
        self._way.send(dump(request))
        return self._answer(seconds)

    def _answer(self, seconds: float) -> Any:
        deadline = time.monotonic() + seconds
        while not (parts := self._way.receive(0.05)):
            if self.broken or time.monotonic() > deadline:
                raise LinkError(f"{self._way.address} does not answer")
        error, value = load(parts)
        if error:
            raise StrettoError(f"On the server: {error}")
        return value
