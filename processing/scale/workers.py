"""Spreads independent pieces of work over this machine's devices, or over a dask cluster."""

import contextlib
import itertools
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any, TypeAlias, TypeVar

from ...acquisition import StrettoError
from ..opencl import Device, Runtime, runtimes

Item = TypeVar("Item")
Made = TypeVar("Made")
Prepare: TypeAlias = Callable[[Runtime], AbstractContextManager[Callable[[Item], Made]]]
"""Opens files and compiles, and gives the function that does the work. It must be picklable."""


class Workers:
    """Work may be done twice, where a worker dies, so it must only return its result."""

    name: str
    count: int
    """How many items are worked on at once."""

    def submit(self, prepare: Prepare[Item, Made], item: Item) -> Callable[[], Made]:
        """Starts on an item. What it returns waits for the result, or raises the work's error."""
        raise NotImplementedError

    def ahead(
        self, jobs: Iterable[tuple[Prepare[Item, Made], Item]]
    ) -> Iterator[Callable[[], Made]]:
        """Submits the jobs in order, and only enough ahead of the caller to keep all busy."""
        started: deque[Callable[[], Made]] = deque()
        for job in jobs:
            try:
                started.append(self.submit(*job))
            except StrettoError as error:  # It belongs to this item, like an error of its work.
                failed = Future[Made]()
                failed.set_exception(error)
                started.append(failed.result)
            while len(started) > 2 * self.count:
                yield started.popleft()
        while started:
            yield started.popleft()

    def map(self, prepare: Prepare[Item, Made], items: Iterable[Item]) -> Iterator[Made]:
        """Each item's result, in order."""
        return (result() for result in self.ahead((prepare, item) for item in items))


@contextlib.contextmanager
def workers(cluster: str | None = None, device: Device = None) -> Generator[Workers]:
    """Joins the cluster at that address. With none, each of the devices has a thread."""
    if cluster is not None:
        from .cluster import joined

        with joined(cluster, device) as joined_workers:
            yield joined_workers
        return
    local = _Local(device)
    try:
        yield local
    finally:
        local.close()


class _Desk:
    def __init__(self, number: int) -> None:
        self.number, self.stack = number, contextlib.ExitStack()
        self.key: object = None
        self.work: Callable[[Any], Any] = repr

    def clear(self) -> None:
        self.key, self.work = None, repr
        self.stack.close()


class Desks:
    """Keeps what a process's threads have prepared for their next items."""

    def __init__(self) -> None:
        self._idle: list[_Desk] = []
        self._numbers, self._lock = itertools.count(), threading.Lock()

    def perform(
        self, key: object, load: Callable[[], Prepare[Item, Made]], device: Device, item: Item
    ) -> Made:
        with self._lock:
            desk = self._idle.pop() if self._idle else _Desk(next(self._numbers))
        try:
            if desk.key != key:
                desk.clear()
                chosen = runtimes(device)
                desk.work = desk.stack.enter_context(load()(chosen[desk.number % len(chosen)]))
                desk.key = key
            return desk.work(item)
        except BaseException:
            desk.clear()
            raise
        finally:
            with self._lock:
                self._idle.append(desk)

    def clear(self) -> None:
        with self._lock:
            for desk in self._idle:
                desk.clear()


class _Local(Workers):
    def __init__(self, device: Device) -> None:
        self._runtimes = runtimes(device)
        self.name, self.count = " + ".join(r.name for r in self._runtimes), len(self._runtimes)
        self._threads, self._desks = ThreadPoolExecutor(self.count, "stretto-worker"), Desks()

    def submit(self, prepare: Prepare[Item, Made], item: Item) -> Callable[[], Made]:
        perform = self._desks.perform
        return self._threads.submit(perform, prepare, lambda: prepare, self._runtimes, item).result

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        self._desks.clear()
