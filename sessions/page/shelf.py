"""The runs that a page may show. A browser names one, and never gives a path."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from ...acquisition import Measurement, StrettoError
from ...acquisition.exports import list_runs
from ...acquisition.runs import Run, is_run
from ..queue.files import lies_within
from .reels import CountingReel, Reel
from .wording import KINDS, Log, line_of


class Shelf:
    """The name "" stands for what the page is about: the rig's present run, or a movie."""

    def __init__(self, folder: Path | None = None, movie: tuple[str, Reel] | None = None) -> None:
        self.folder, self.movie = folder and folder.resolve(), movie
        self.present = ""

    def runs(self) -> list[dict[str, Any]]:
        if not (self.folder and self.folder.is_dir()):
            return []
        inside = [each for each in list_runs(self.folder) if self._holds(Path(each.path))]
        return [msgspec.structs.asdict(each) | {"path": None} for each in inside]

    def run(self, name: str) -> Run:
        if self.present and not name:
            return Run(Path(self.present))
        if folder := self.folder:
            for path in [folder] if is_run(folder) else folder.glob("*"):
                if path.name == name and self._holds(path) and is_run(path):
                    return Run(path)
        raise StrettoError(f"There is no run {name!r:.80}.")

    def reel(self, name: str, counting: int) -> Reel:
        return self.movie[1] if self.movie else _reel(self.run(name).path, counting)

    def about(self, name: str) -> dict[str, Any]:
        if self.movie:
            return {"name": self.movie[0], "countings": [0], "measurements": [], "log": []}
        run, log = self.run(name), Log()
        for event in run.events_of(*KINDS) if name else ():
            log.add(line_of(event))
        return {
            "name": run.path.name,
            "outcome": run.outcome,
            "message": run.message,
            "countings": [counting.id for counting in run.countings],
            "measurements": [*map(_shown, run.measurements)],
            "log": log.after(-1),
        }

    def _holds(self, path: Path) -> bool:
        return bool(self.folder) and lies_within(path, [self.folder])


def _shown(one: Measurement) -> dict[str, Any]:
    plain = "id", "label", "kind", "ended", "count", "rate", "sizes", "flags"
    found = one.concentration
    return {name: getattr(one, name) for name in plain} | {
        **{"time": one.valid_time_s, "error": one.rate_error, "unit": one.rate_unit},
        "below": None if one.count else one.rate_upper_95,
        "results": one.results(),
        "concentration": found and {"unit": found.unit, "short": found.short, "range": found.range},
    }


@lru_cache(8)
def _reel(path: Path, number: int) -> Reel:
    for counting in (run := Run(path)).countings:
        if counting.id == number:
            return CountingReel(run, counting)
    raise StrettoError(f"{path.name} has no counting {number}.")
