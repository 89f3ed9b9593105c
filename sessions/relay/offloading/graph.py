"""A graph that a server helps with while it can be reached, and that goes on alone otherwise."""

import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from os import PathLike
from typing import Any, Self, cast

import numpy as np
import trio
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ....acquisition import Batch
from ....devices import FrameInfo, StrettoError
from ....processing import Graph, frames
from ....processing.graph import Node, Result, RunningGraph
from ...remote import Address, connect
from .exchange import batch_of, seconds_a_frame
from .route import Plan, Route

RETRY = 0.5
REVIEW = 30.0
"""Seconds after which a link that was too slow to be of use is measured again."""


def _print(news: str) -> None:
    print(news, file=sys.stderr)


class Offloaded(Graph):
    """From `offload`."""

    def __init__(
        self,
        graph: Graph,
        server: str,
        cut: Node | None,
        keys: Any,
        report: Callable[[str], object],
    ) -> None:
        super().__init__(**graph.outputs)
        self.graph, self.server, self.cut = graph, Address.parse(server), cut
        self.keys, self.report = keys, report

    def start(
        self, shape: tuple[int, ...], dtype: DTypeLike, device: Any = None, **options: bool
    ) -> RunningGraph:
        """Measures, has the server check the graph, and compiles. Profiles are of this computer."""
        if options:
            return self.graph.start(shape, dtype, device, **options)
        return cast(RunningGraph, SplitGraph(self, tuple(shape), dtype, device))

    def __call__(self, array: ArrayLike, /, device: Any = None, **parameters: ArrayLike) -> Any:
        raise StrettoError("An offloaded graph takes its frames by `run` or `start`.")


def offload(
    graph: Graph,
    server: str,
    *,
    cut: Node | None = None,
    keys: str | PathLike[str] | None = None,
    report: Callable[[str], object] = _print,
) -> Offloaded:
    """The graph, with its last stages on a server. Without a `cut`, the fastest is measured.

    `report` is told whenever the work moves.
    """
    return Offloaded(graph, server, cut, keys, report)


class SplitGraph:
    """Like a RunningGraph. It keeps the frames that results still depend on, so that whichever
    computer takes over can be brought to the same point, and no result is lost or changed.
    """

    def __init__(self, graph: Offloaded, shape: tuple[int, ...], dtype: Any, device: Any) -> None:
        self._graph, self._plan = graph, Plan(graph.graph, shape, dtype, device, graph.cut)
        self._whole = whole = graph.graph.start(shape, dtype, device)
        self.outputs, self.device, self.history = whole.outputs, whole.device, whole.history
        self._plan.alone = seconds_a_frame(whole, shape, dtype)
        self._parameters: dict[str, Any] = {}
        self._past: deque[tuple[NDArray[Any], FrameInfo]] = deque()
        self._fed = 0
        self._route: Route | None = None
        self._offers: deque[Route] = deque()
        self._closed = threading.Event()
        self._first = Future[None]()
        self._keeper = threading.Thread(target=trio.run, args=[self._keep_link], daemon=True)
        self._keeper.start()
        try:
            self._first.result()
        except BaseException:
            self.close()
            raise
        if not self._offers:
            graph.report(f"The graph is fastest without {graph.server.place}, for now.")

    @property
    def cut(self) -> Node | None:
        """The last stage that runs here, or None while all do."""
        return self._route.cut if self._route else None

    @property
    def waiting(self) -> int:
        return self._fed % self._plan.period

    def pin(self, memory: NDArray[Any]) -> None:
        self._whole.pin(memory)

    def set(self, **values: ArrayLike) -> None:
        self._whole.set(**values)  # which checks them
        self._parameters = self._parameters | {k: np.array(v) for k, v in values.items()}

    def feed(self, batch: Batch) -> list[Result]:
        try:
            while self._offers and self._offers[0].broken:
                self._offers.popleft().close()
            if self._offers:
                self._move(self._offers.popleft())
                where = "all stages" if self.cut is frames else f"the stages after {self.cut!r}"
                self._graph.report(f"{self._graph.server.place} runs {where} of the graph.")
            results = self._through(batch)
        except StrettoError as error:
            if not self._route:
                raise
            self._graph.report(f"The graph goes on without its server. {error}")
            self._move(None)
            results = self._through(batch)
        self._fed += len(batch)
        self._remember(batch)
        return results

    def finish(self) -> list[Result]:
        if not self.waiting:
            return []
        self._move(None)
        return self._whole.finish()

    def close(self) -> None:
        self._closed.set()
        self._keeper.join(0.5)
        for route in filter(None, (self._route, *self._offers)):
            route.close()
        self._whole.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _through(self, batch: Batch) -> list[Result]:
        return self._route.feed(batch, self._parameters) if self._route else self._whole.feed(batch)

    def _remember(self, batch: Batch) -> None:
        period = self._plan.period
        needed = self._fed - max(self._fed - self.waiting - self.history, 0) // period * period
        for index in range(max(len(batch) - needed, 0), len(batch)):
            self._past.append((batch.memory[batch.slots[index]].copy(), batch.infos[index]))
        while len(self._past) > needed:
            self._past.popleft()

    def _move(self, route: Route | None) -> None:
        if self._route:
            self._route.close()
        self._route = route
        self._whole.rewind()
        if self._past:  # their results have been given already
            pixels, infos = zip(*self._past, strict=True)
            self._through(batch_of(np.array(pixels), infos))

    async def _keep_link(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._offer_routes)
            while not self._closed.is_set():  # noqa: ASYNC110
                await trio.sleep(0.05)
            nursery.cancel_scope.cancel()

    async def _offer_routes(self) -> None:
        while True:
            pause = RETRY
            try:
                async with (
                    connect(str(self._graph.server), keys=self._graph.keys, on_warning=id) as rig,
                    rig.partner.offload() as ways,
                ):
                    if not await self._hold(Route(await anext(aiter(ways)), self._plan)):
                        pause = REVIEW
            except Exception as error:
                if not self._first.done():
                    return self._first.set_exception(error)
            await trio.sleep(pause)

    async def _hold(self, route: Route) -> bool:
        """Offers a route, and returns when it has broken. False if it is of no use."""
        useful = False

        def prepare() -> None:
            nonlocal useful
            try:
                useful = route.prepare() and not route.broken
            finally:
                self._offers.append(route) if useful else route.close()

        try:
            await trio.to_thread.run_sync(prepare, abandon_on_cancel=True)
            if not self._first.done():
                self._first.set_result(None)
            while not route.broken:  # noqa: ASYNC110 (another thread uses it)
                await trio.sleep(0.05)
        finally:
            route.broken = True
        return useful
