"""The server's half: a thread that answers one client's requests in turn."""

import math
import queue
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from ....devices import StrettoError
from ....processing import Graph
from ....processing.graph import RunningGraph
from ..partner import LONGEST
from ..port import Guest, Port
from . import recipes
from .cuts import halves
from .exchange import batch_of, dump, load, pixel_type, seconds_a_frame

WAITING = 8
"""Requests that may wait. Further ones are dropped."""


class Worker:
    """A request is a name and its arguments. The answer is an error's text, or none and a value."""

    def __init__(self, port: Port, installed: Sequence[Graph]) -> None:
        self.guest = Guest(self._hear)
        self._port, self._installed = port, installed
        self._requests = queue.Queue[list[Any]](WAITING)
        self._running: RunningGraph | None = None
        self._closed = False
        threading.Thread(target=self._work, name="offloaded graph", daemon=True).start()

    def close(self) -> None:
        self._closed = True
        self._hear([])

    def _hear(self, parts: list[Any]) -> None:
        with suppress(queue.Full):
            self._requests.put_nowait(parts)

    def _work(self) -> None:
        verbs: dict[str, Any] = {"load": self._load, "start": self._start, "feed": self._feed}
        verbs |= {"time": self._time, "drop": lambda _: None}  # pyright: ignore[reportUnknownLambdaType]
        while True:
            parts = self._requests.get()
            if self._closed:
                return self._stop()
            try:
                verb, *args = load(parts)
                answer = dump([None, verbs[verb](*args)])
            except Exception as error:
                known = isinstance(error, StrettoError)
                answer = dump([str(error) if known else f"refused: {error!r:.200}", None])
            self._port.send(self.guest, answer)

    def _load(self, recipe: Any) -> None:
        typed = msgspec.convert(recipe, recipes.Recipe)
        self._graph, self._nodes = recipes.read(typed, self._installed)

    def _start(self, step: int, shape: list[int], dtype: str) -> None:
        if math.prod(shape) * pixel_type(dtype).itemsize > LONGEST:
            raise StrettoError(f"a frame may have {LONGEST >> 20} MiB at most")
        if not (parts := halves(self._graph, self._nodes[step])):
            raise StrettoError(f"the graph cannot be cut after step {step}")
        self._stop()
        self._running, self._takes = parts[1].start(tuple(shape), dtype), parts[1].parameters

    def _time(self, step: int, shape: list[int], dtype: str) -> float:
        self._start(step, shape, dtype)
        assert self._running
        return seconds_a_frame(self._running, tuple(shape), dtype)

    def _feed(self, stack: Any, parameters: dict[str, Any]) -> list[dict[str, Any]]:
        assert self._running
        self._running.set(**{k: v for k, v in parameters.items() if k in self._takes})
        return list(self._running.feed(batch_of(stack.copy())))  # the copy is aligned

    def _stop(self) -> None:
        if self._running:
            self._running.close()
            self._running = None
