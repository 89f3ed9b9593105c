"""Which of a client's jobs a task works in."""

from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any


class Place:
    """The job that a task works in. Clients that are given the same Place share their jobs."""

    def __init__(self) -> None:
        self._inner = ContextVar[list[Any] | None]("job", default=None)

    def number(self) -> int | None:
        cell = self._inner.get()
        while cell and cell[0] is None:  # a task has outlived the block, which ended well
            cell = cell[1]
        return cell[0] if cell else None

    @contextmanager
    def within(self, number: int, detached: bool) -> Generator[None]:
        token = self._inner.set(cell := [number, None if detached else self._inner.get()])
        try:
            yield
            cell[0] = None
        finally:
            self._inner.reset(token)
