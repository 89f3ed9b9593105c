"""Recordings that a worker can open for itself, and read a piece of."""

import contextlib
import hashlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from ...acquisition import Batch, StrettoError

Read = Callable[[int | None, int], Iterable[Batch]]
"""Gives batches of a size, or of the usual one, from some frame on, counted from 0."""


class Piece(NamedTuple):
    """Frames, counted from 0. Those from `lead` to `start` only warm the stages up."""

    lead: int
    start: int
    stop: int
    last: bool


class Recording(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    length: int
    """The most frames that may come."""
    opener: Callable[[], AbstractContextManager[Read]]
    """It must be picklable, and name files by their full paths."""
    digest: str = ""

    def sealed(self) -> "Recording":
        """One that refuses to open where the same path holds other frames."""
        with self.opener() as read:
            return self._replace(digest=self._digest(read))

    @contextlib.contextmanager
    def open(self) -> Generator[Read]:
        advice = "Every worker must see the same file at the same path, as on a shared disk."
        with contextlib.ExitStack() as stack:
            try:
                read = stack.enter_context(self.opener())
            except StrettoError as error:
                raise StrettoError(f"{error} {advice}" if self.digest else error) from None
            if self.digest and self.digest != self._digest(read):
                raise StrettoError(f"{self.name} holds other frames there. {advice}")
            yield read

    def pieces(self, size: int, lead_in: int, period: int) -> list[Piece]:
        """About `size` frames each. They start on whole periods, as `lead_in` must be."""
        size = max(size // period, 1) * period
        return [
            Piece(max(start - lead_in, 0), start, start + size, start + size >= self.length)
            for start in range(0, self.length, size)
        ]

    def _digest(self, read: Read) -> str:
        digest = hashlib.sha256()
        for start in (0, self.length - 1):
            for batch in between(read, start, start + 1):
                digest.update(np.ascontiguousarray(batch.memory[batch.slots[0]]).data)
        return digest.hexdigest()


def between(read: Read, start: int, stop: int) -> Iterator[Batch]:
    """The frames from `start` up to `stop`, or to the recording's end."""
    if (left := stop - start) > 0:
        for batch in read(1 if left == 1 else None, start):
            yield Batch(batch.memory, batch.slots[:left], batch.infos[:left])
            if (left := left - len(batch)) <= 0:
                return
