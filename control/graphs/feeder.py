"""Feeds a ring's frames to a graph for as long as somebody listens, in any process."""

import math
from collections import deque
from collections.abc import Awaitable, Callable, Generator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self

import trio

from ...acquisition import Batch
from ...devices import DeviceError, FrameInfo, StateError, StrettoError
from .freshness import Freshness, Outlook

if TYPE_CHECKING:
    from ...acquisition.ring import Reader
    from ...processing import Result, RunningGraph

BACKLOG = 1000
"""Results that may wait for a listener. Beyond that the oldest go."""


class _Listener:
    """Wants the result of every frame."""

    def __init__(self) -> None:
        self.results: deque[Result] = deque(maxlen=BACKLOG)
        self.error: StrettoError | None = None

    def choose(self, infos: Sequence[FrameInfo]) -> Sequence[int]:
        """The frames that it has a use for. No others are worked on."""
        return range(len(infos))

    def hear(self, results: "list[Result]") -> None:
        self.results.extend(results)


class _Question(_Listener):
    """Wants one whole result that owes nothing to frames from before an outlook."""

    def __init__(self, outlook: Outlook, running: "RunningGraph") -> None:
        super().__init__()
        self._is_fresh, self._outputs = Freshness(outlook), len(running.outputs)
        self._first = math.inf
        self._earlier = running.history

    def choose(self, infos: Sequence[FrameInfo]) -> Sequence[int]:
        fresh = [index for index, info in enumerate(infos) if self._is_fresh(info)]
        if self.results or not fresh:
            return []
        self._first = min(self._first, infos[fresh[0]].number)
        return fresh[: max(self._earlier, 0) + 1]

    def hear(self, results: "list[Result]") -> None:
        for result in results:
            if result.info.number >= self._first:
                self._earlier -= 1
                if self._earlier < 0 and len(result) == self._outputs:
                    self.results.append(result)


class Feeder:
    """While nobody listens it has no reader, and until somebody has, no compiled graph."""

    def __init__(
        self,
        open_reader: "Callable[[], Reader]",
        start: "Callable[[], RunningGraph]",
        parameters: Mapping[str, Any],
    ) -> None:
        self._open_reader, self._start, self._parameters = open_reader, start, dict(parameters)
        self.running: RunningGraph | None = None
        self._starting = trio.Lock()
        self._reader: Reader | None = None
        self._listeners: list[_Listener] = []
        self._wanted = trio.Event()
        self._progress = trio.lowlevel.ParkingLot()
        self._latest = -1

    async def run(self) -> None:
        """Works until cancelled."""
        try:
            while True:
                await self._wanted.wait()
                assert self._reader
                with self._reader:
                    while self._listeners:
                        await self._pass_on(self._reader)
                self._reader, self._wanted = None, trio.Event()
        finally:
            if self.running:
                self.running.close()

    async def ready(self) -> "RunningGraph":
        """Compiles the graph, unless that is done."""
        async with self._starting:
            if self.running is None:
                self.running = await trio.to_thread.run_sync(self._start, abandon_on_cancel=True)
                self.running.set(**self._parameters)
            return self.running

    def set(self, **parameters: Any) -> None:
        """Holds for all the frames that are chosen from now on."""
        if self.running:
            self.running.set(**parameters)
        self._parameters |= parameters

    async def fresh(self, outlook: Outlook, trigger: Callable[[], Awaitable[int]]) -> "Result":
        """The first result that owes nothing to frames from before the outlook."""
        with self._listening(_Question(outlook, await self.ready())) as listener:
            while not listener.results:
                number = await trigger() if outlook.triggered else self._latest + 1
                with trio.move_on_after(outlook.patience) as silence:
                    while self._latest < number and not listener.error:
                        await self._progress.park()
                if listener.error:
                    raise listener.error
                if silence.cancelled_caught:
                    raise StateError(f"no frames come from {outlook.camera}")
            return listener.results[-1]

    @contextmanager
    def following(self) -> "Generator[Results]":
        """The result of every frame from now on. The graph must be `ready`."""
        with self._listening(_Listener()) as listener:
            yield Results(listener, self._progress)

    @contextmanager
    def _listening(self, listener: _Listener) -> Generator[_Listener]:
        self._reader = self._reader or self._open_reader()
        self._listeners.append(listener)
        self._wanted.set()
        try:
            yield listener
        finally:
            self._listeners = [other for other in self._listeners if other is not listener]

    async def _pass_on(self, reader: "Reader") -> None:
        try:
            running = await self.ready()
            if lease := await trio.to_thread.run_sync(reader.take, None, 0.05):
                with lease:
                    await self._feed(running, lease)
            elif reader.finished:
                raise StateError("the camera's ring has closed")
        except Exception as error:
            problem = error if isinstance(error, StrettoError) else f"the graph raised {error!r}"
            for listener in self._listeners:
                listener.error = DeviceError(str(problem))
            self._listeners = []
            if self.running:  # which cannot go on, so the next question starts it again
                self.running.close()
                self.running = None
        finally:
            self._progress.unpark_all()

    async def _feed(self, running: "RunningGraph", batch: Batch) -> None:
        listeners, infos = self._listeners.copy(), batch.infos
        if chosen := sorted({index for each in listeners for index in each.choose(infos)}):
            results = await trio.to_thread.run_sync(running.feed, batch.only(chosen))
            for listener in listeners:
                listener.hear(results)
        self._latest = infos[-1].number


class Results:
    """An async iterator, which a cancelled wait leaves intact."""

    def __init__(self, listener: _Listener, progress: trio.lowlevel.ParkingLot) -> None:
        self._listener, self._progress = listener, progress

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        await trio.lowlevel.checkpoint_if_cancelled()
        while not self._listener.results:
            if self._listener.error:
                raise self._listener.error
            await self._progress.park()
        return self._listener.results.popleft()
