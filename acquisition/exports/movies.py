"""A run's recorded frames, as the stacks that image formats hold."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...devices import StrettoError
from ..runs import Counting, Run
from ..runs.frames import read_pages
from ..runs.journal import Journal

Progress = Callable[[int, int], object]
"""Is told the bytes of frames that have been written, and how many there are."""

_BLOCK_BYTES = 4 << 20


class Movie:
    """The countings of one camera whose frames are alike, one after the other, as they are now."""

    def __init__(self, run: Run, parts: list[tuple[Counting, int]]) -> None:
        first, journal = parts[0][0], Journal(run.path)
        self.camera, self.dtype = first.camera, first.dtype.newbyteorder("<")
        self.pixel_size: list[float] | None = first.settings.get("pixel_size")
        """In µm, along x and y."""
        logs = [
            journal.table(
                "counting:i8 number:i8 time:f8 exposure:f8 page:i8",
                "frames WHERE counting = ? AND page < ? ORDER BY number",
                *(counting.id, recorded),
            )
            for counting, recorded in parts
        ]
        self.log: NDArray[Any] = np.concatenate(logs)
        self.shape = (len(self.log), *first.shape)
        self.nbytes = len(self.log) * first.stack.frame_bytes
        self.block = min(len(self.log), max(1, _BLOCK_BYTES // first.stack.frame_bytes))
        """The frames that are read at once."""
        self.on_block: Callable[[int], object] = lambda _: None
        self._stacks = {counting.id: counting.stack for counting, _ in parts}

    @property
    def interval(self) -> float | None:
        """Seconds from frame to frame, if that tells each frame's time to within a frame."""
        times = self.log["time"]
        step = float(times[-1] - times[0]) / max(1, len(times) - 1)
        return step if abs(times - times[0] - step * np.arange(len(times))).max() < step else None

    def blocks(self) -> Iterator[NDArray[Any]]:
        """`block` frames at a time, or fewer at the end. Each overwrites the last."""
        memory = np.empty((self.block, *self.shape[1:]), self.dtype)
        for start in range(0, len(self.log), self.block):
            rows, done = self.log[start : start + self.block], 0
            for part in np.split(rows, np.flatnonzero(np.diff(rows["counting"])) + 1):
                read_pages(self._stacks[part["counting"][0]], part["page"].tolist(), memory[done:])
                done += len(part)
            yield memory[:done]
            self.on_block(memory[:done].nbytes)


def movies_of(run: Run, counting: int | None, progress: Progress | None) -> list[Movie]:
    alike = defaultdict[object, list[tuple[Counting, int]]](list)
    recorded = {one: pages for one in run.recordings if (pages := one.recorded)}
    for one, pages in recorded.items():
        if counting in (None, one.id):
            size = tuple(one.settings.get("pixel_size") or ())
            alike[one.camera, one.shape, one.dtype, size].append((one, pages))
    if counting is not None and not alike:
        known = ", ".join(str(one.id) for one in recorded) or "none"
        raise StrettoError(f"{run.path} has no frames of counting {counting}. It has: {known}.")
    movies = [Movie(run, parts) for parts in alike.values()]
    done, total = 0, sum(movie.nbytes for movie in movies)

    def advance(size: int) -> None:
        nonlocal done
        done += size
        if progress:
            progress(done, total)

    for movie in movies:
        movie.on_block = advance
    return movies
