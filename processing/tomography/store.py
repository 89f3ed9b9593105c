"""Turns projections into sinograms through a scratch file, so that no scan is too large."""

from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

_BLOCK_BYTES = 128 << 20


class Store:
    """Holds blocks of projections, each stored row by row, so that a slab is one read a block."""

    def __init__(self, file: IO[bytes], count: int, shape: tuple[int, int]) -> None:
        self.count, self.rows, self.columns = 0, *shape
        self._file = file
        self._size = min(max(_BLOCK_BYTES // (4 * shape[0] * shape[1]), 1), count)
        self._block = np.empty((self.rows, self._size, self.columns), np.float32)

    def append(self, projection: NDArray[Any]) -> None:
        self._block[:, self.count % self._size] = projection
        self.count += 1
        if not self.count % self._size:
            self._file.write(self._block.data)

    def finish(self) -> None:
        self._file.write(np.ascontiguousarray(self._block[:, : self.count % self._size]).data)
        del self._block

    def blocks(self, rows: range) -> Iterator[tuple[range, NDArray[np.float32]]]:
        """Each block's projections, and those `rows` of their sinograms."""
        for first in range(0, self.count, self._size):
            part = range(self.count)[first : first + self._size]
            block = np.empty((len(rows), len(part), self.columns), np.float32)
            self._file.seek(4 * self.columns * (first * self.rows + rows.start * len(part)))
            self._file.readinto(block.data)  # pyright: ignore[reportAttributeAccessIssue, reportUnknownMemberType]
            yield part, block

    def sinograms(self, rows: range) -> NDArray[np.float32]:
        return np.concatenate([block for _, block in self.blocks(rows)], 1)
