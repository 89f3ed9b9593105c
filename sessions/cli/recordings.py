"""What the commands that read recordings share: opening each, and where its result goes."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

from ...acquisition import StrettoError
from ...acquisition.sources import Movie, open_movie
from .exits import complain, say
from .file_options import FileOptions


@dataclass(frozen=True, kw_only=True)
class Reading(FileOptions):
    """The options that say how to read a file, as they were typed."""

    frame_rate: str | None = None

    @classmethod
    def of(cls, given: FileOptions, frame_rate: str | None = None) -> Self:
        options = {each.name: getattr(given, each.name) for each in fields(FileOptions)}
        return cls(**options, frame_rate=frame_rate)

    def open(self, path: Path, *, quiet: bool = False) -> Movie:
        """Prints the file's notes, unless `quiet`. The frame rate is the caller's to apply."""
        options: dict[str, Any] = vars(self) | {"frames": index_range("--frames", self.frames)}
        del options["frame_rate"]
        movie = open_movie(path, **options)
        for note in () if quiet else movie.notes:
            complain(f"{movie.path}: {note}", "Note")
        return movie

    def refuse_for_run(self, path: Path) -> None:
        if given := [name for name, value in vars(self).items() if value is not None]:
            raise StrettoError(f"--{given[0].replace('_', '-')} is for files, and {path} is a run.")


def index_range(option: str, text: str | None) -> slice | None:
    if text is None:
        return None
    if not (ends := re.fullmatch(r"\s*(-?\d{1,18})?\s*:\s*(-?\d{1,18})?\s*", text)):
        raise StrettoError(f"{option} takes a range such as 100:200, :200 or 100:, not {text!r}.")
    return slice(*(end and int(end) for end in ends.groups()))


def places(paths: Sequence[Path], out: Path, suffix: str = "") -> list[Path]:
    """Where each input's result goes: `out` itself for one, and into that folder for several."""
    if not paths:
        raise StrettoError("Name a file, a folder of images or a run to read.")
    if len(paths) == 1:
        return [out]
    if (out.suffix[1:2].isalpha() or out.exists()) and not out.is_dir():
        raise StrettoError(f"With several inputs, --out names a folder, not {out}.")
    if not out.absolute().parent.is_dir():
        raise StrettoError(f"Cannot write {out}: there is no folder {out.absolute().parent}.")
    full = [Path(os.path.normpath(path.absolute())) for path in paths]
    names = [path.name if path.is_dir() else path.stem for path in full]
    if len(set(map(str.casefold, names))) < len(names):  # Their folders tell them apart.
        common = len(Path(os.path.commonpath([path.parent for path in full])).parts)
        names = ["-".join(path.parts[common:]) for path in full]
    taken: dict[str, Path] = {}
    for path, name in zip(paths, names := [name.replace(".", "_") for name in names], strict=True):
        if name.casefold() in taken:
            raise StrettoError(
                f"{taken[name.casefold()]} and {path} would both go to {out / name}{suffix}."
            )
        taken[name.casefold()] = path
    return [out / f"{name}{suffix}" for name in names]


def for_each(paths: Sequence[Path], out: Path, tasks: Iterable[Callable[[], None]]) -> None:
    """Does each input's task. One that fails costs the others nothing."""
    failed = 0
    if len(paths) > 1:
        try:
            out.mkdir(exist_ok=True)
        except OSError as error:
            raise StrettoError(f"Cannot write {out}: {error.strerror}.") from None
    for n, (path, task) in enumerate(zip(paths, tasks, strict=True)):
        if len(paths) == 1:
            return task()
        say("\n" * bool(n) + f"{'Input':<13}{path}")
        try:
            task()
        except StrettoError as error:
            complain(f"{path}: {error}")
            failed += 1
    if failed:
        raise StrettoError(f"{failed} of {len(paths)} inputs failed. The others are in {out}.")
