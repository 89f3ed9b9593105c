"""Recorded frames as an array that stays on the disk."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ...devices import StrettoError
from .tiff import Stack


def read_pages(stack: Stack, pages: Sequence[int], out: NDArray[Any]) -> None:
    try:
        stack.read(pages, out)
    except OSError as error:
        raise StrettoError(f"The frames of {stack.folder} cannot be read: {error}.") from None


class Frames:
    """The frames that were recorded when this was made. Indexing reads just those asked for."""

    ndim = 3

    def __init__(self, parts: Sequence[tuple[Stack, int]]) -> None:
        kinds = {(stack.shape, stack.dtype) for stack, count in parts if count}
        if len(kinds) > 1:
            raise StrettoError(
                f"The countings of {parts[0][0].folder} have frames of different sizes or types. "
                "Take them from one at a time, as run.countings[0].frames."
            )
        kinds = kinds or {(stack.shape, stack.dtype) for stack, _ in parts[:1]}
        shape, dtype = kinds.pop() if kinds else ((0, 0), np.dtype(np.uint16))
        self._stacks = [stack for stack, _ in parts]
        self._starts = np.cumsum([0, *(count for _, count in parts)])
        self.shape = (int(self._starts[-1]), *shape)
        self.dtype: np.dtype[Any] = dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> NDArray[Any]:
        keys: Any = np.index_exp[key]
        if not keys or keys[0] is Ellipsis:
            keys = (slice(None), *keys)
        which, within = keys[0], keys[1:]
        if isinstance(which, int | np.integer):
            return self._read(np.array([range(len(self))[which]]), within)[0]
        chosen = np.arange(len(self))[which]
        if chosen.ndim != 1:
            raise IndexError("pick frames with a number, a slice, a list or a mask")
        return self._read(chosen, within)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)

    def __repr__(self) -> str:
        return f"<Frames {self.shape} {self.dtype}>"

    def _read(self, chosen: NDArray[np.intp], within: Any) -> NDArray[Any]:
        """One frame at a time, so that a pixel's course through a long run takes little memory."""
        frame = np.empty((1, *self.shape[1:]), self.dtype)
        out = np.empty((len(chosen), *np.shape(frame[0][within])), self.dtype)
        parts = np.searchsorted(self._starts, chosen, side="right") - 1
        for row, part, page in zip(itertools.count(), parts, chosen - self._starts[parts]):
            read_pages(self._stacks[int(part)], [int(page)], frame)
            out[row] = frame[0][within]
        return out
