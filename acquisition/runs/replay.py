"""A run's recorded frames, in the shape of a movie."""

from collections.abc import Iterator
from pathlib import Path

from ...devices import StrettoError
from ..batch import Batch
from .recovery import open_run


class Replay:
    """One counting, with all that the run knew of its frames. `choice` is its id."""

    def __init__(self, path: Path, choice: str | None) -> None:
        recorded = {str(c.id): c for c in open_run(path).recordings if c.recorded}
        if not recorded:
            raise StrettoError(f"The run {path} has no recorded frames to play.")
        if choice is None and len(recorded) == 1:
            (choice,) = recorded
        if choice not in recorded:
            raise StrettoError(
                f"The run {path} has recorded the countings {', '.join(recorded)}. "
                f"Name one, as dataset = {next(iter(recorded))}."
            )
        self._counting = counting = recorded[choice]
        self.path, self.shape, self.dtype = path, counting.shape, counting.dtype
        self.notes = counting.notes
        self.full_scale: float | None = counting.settings.get("full_scale")
        self.black_level: float = counting.settings.get("black_level", 0.0)
        size = counting.settings.get("pixel_size")
        self.pixel_size: tuple[float, float] | None = (size[0], size[1]) if size else None
        self.first, last = counting.span or (0, 0)
        began, ended = counting.times([self.first, last])
        self.frame_interval = float(ended - began) / (last - self.first) if ended > began else None

    def batches(self, size: int | None = None, start: int = 0) -> Iterator[Batch]:
        return self._counting.batches(size, start, as_live=False)

    def close(self) -> None:
        """A run keeps nothing open."""
