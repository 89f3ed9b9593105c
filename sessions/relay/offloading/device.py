"""A graph of the rig file that names a server."""

from collections.abc import Mapping

import trio

from ....control.graphs import NamedGraph
from ....processing import Graph
from .graph import offload


class OffloadedGraph(NamedGraph):
    """A graph whose last stages run on a server. Its results are readings."""

    def __init__(self, graph: Graph, parameters: Mapping[str, float], server: str) -> None:
        super().__init__(offload(graph, server, report=self._report), parameters)

    async def connect(self) -> None:
        """Starts it at once, so that a stage which the server lacks stops the rig from opening."""
        if self._ring:
            await self._feeder.ready()

    def _report(self, news: str) -> None:
        trio.from_thread.run_sync(self.warn, news)
