"""Feeds a ring's frames to a graph for as long as somebody listens, in any process."""

import math
from collections import deque
from collections.abc import Awaitable, Callable, Generator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import trio

from ...acquisition import Batch
from ...devices import DeviceError, FrameInfo, StateError, StrettoError
from .freshness import Freshness, Outlook

if TYPE_CHECKING:
    from ...acquisition.ring import Reader
    from ...processing import Result, Running

BACKLOG = 1000
"""Results that may wait for a listener. Beyond that the oldest go."""


@dataclass(eq=False)
class _Listener:
    wants: Callable[[FrameInfo], bool]
    needs: float
    """How many more frames it has a use for."""
    results: "deque[Result]" = field(default_factory=lambda: deque(maxlen=BACKLOG))
    error: StrettoError | None = None


class Feeder:
    """While nobody listens it has no reader, and until somebody has, no compiled graph."""

    def __init__(self, open_reader: "Callable[[], Reader]", start: "Callable[[], Running]") -> None:
        self._open_reader, self._start = open_reader, start
        self.running: Running | None = None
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

    async def ready(self) -> "Running":
        """Compiles the graph, unless that is done."""
        async with self._starting:
            if self.running is None:
                self.running = await trio.to_thread.run_sync(self._start, abandon_on_cancel=True)
        return self.running

    async def fresh(self, outlook: Outlook, trigger: Callable[[], Awaitable[int]]) -> "Result":
        """The first result that owes nothing to frames from before the outlook."""
        needs = (await self.ready()).history + 1
        with self._listening(_Listener(Freshness(outlook), needs)) as listener:
            while listener.needs:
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
        with self._listening(_Listener(lambda info: True, math.inf)) as listener:
            yield Results(listener, self._progress)

    @contextmanager
    def _listening(self, listener: _Listener) -> Generator[_Listener]:
        self._reader = self._reader or self._open_reader()
        self._listeners.append(listener)
        self._wanted.set()
        try:
            yield listener
        finally:
            self._listeners.remove(listener)

    async def _pass_on(self, reader: "Reader") -> None:
        assert self.running
        listeners = self._listeners.copy()
        try:
            lease = await trio.to_thread.run_sync(reader.take, None, 0.05)
            if not lease:
                if reader.finished:
                    raise StateError("the camera's ring has closed")
                return
            with lease:
                listeners = self._listeners.copy()
                chosen = {listener: _choose(listener, lease) for listener in listeners}
                results: dict[int, Result] = {}
                if indices := sorted({index for some in chosen.values() for index in some}):
                    slots, infos = lease.slots, lease.infos
                    batch = Batch(
                        lease.memory, [slots[i] for i in indices], [infos[i] for i in indices]
                    )
                    fed = await trio.to_thread.run_sync(self.running.feed, batch)
                    results = dict(zip(indices, fed, strict=True))
                for listener, some in chosen.items():
                    listener.results.extend(results[index] for index in some)
                    listener.needs -= len(some)
                self._latest = lease.infos[-1].number
        except Exception as error:
            problem = error if isinstance(error, StrettoError) else f"the graph raised {error!r}"
            for listener in listeners:
                listener.error, listener.needs = DeviceError(str(problem)), -1
            await trio.sleep(0.01)
        finally:
            self._progress.unpark_all()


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


def _choose(listener: _Listener, batch: Batch) -> list[int]:
    """The frames of a batch that a listener has a use for. No others are worked on."""
    wanted = [index for index, info in enumerate(batch.infos) if listener.wants(info)]
    return wanted[: int(max(0, min(listener.needs, len(wanted))))]
