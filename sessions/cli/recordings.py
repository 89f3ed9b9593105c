"""What the commands that read a recording share: its options, its notes and a progress bar."""

import contextlib
import re
import sys
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any, NamedTuple

from ...acquisition import StrettoError
from ...acquisition.sources import Movie, open_movie
from .exits import complain


class Reading(NamedTuple):
    """The options that say how to read a file, as they were typed."""

    frames: str | None
    dataset: str | None
    position: int | None
    channel: int | None
    plane: int | None
    shape: tuple[int, int] | None
    dtype: str | None
    frame_rate: str | None

    def open(self, path: Path) -> Movie:
        """Prints the file's notes. The frame rate is the caller's to apply."""
        options: dict[str, Any] = self._asdict() | {"frames": _frame_range(self.frames)}
        del options["frame_rate"]
        movie = open_movie(path, **options)
        for note in movie.notes:
            complain(f"{movie.path}: {note}", "Note")
        return movie

    def refuse_for_run(self, path: Path) -> None:
        if given := [name for name, value in self._asdict().items() if value is not None]:
            raise StrettoError(f"--{given[0].replace('_', '-')} is for files, and {path} is a run.")


def _frame_range(text: str | None) -> slice | None:
    if text is None:
        return None
    if not (ends := re.fullmatch(r"\s*(-?\d{1,18})?\s*:\s*(-?\d{1,18})?\s*", text)):
        raise StrettoError(f"--frames takes a range such as 100:200, :200 or 100:, not {text!r}.")
    return slice(*(end and int(end) for end in ends.groups()))


@contextlib.contextmanager
def progress(doing: str, total: int) -> Generator[Callable[[int], None]]:
    """Gives a function to call with the number of frames done. Only a terminal shows a bar."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(doing, total=total)
        yield lambda done: bar.update(task, completed=done)
