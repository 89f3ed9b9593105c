"""Scans in folders, where the names tell projections from flats and darks."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from ..choices import Choices, listing
from ..faults import Refusal
from ..folder import is_image, open_folder
from ..movie import Movie
from ..opening import open_movie
from .angles import from_file
from .scan import Projections, Series

_DARK = re.compile(r"dark|(?<![a-z])d[fck]s?(?![a-z])")
_FLAT = re.compile(r"flat|white|bright|open.?beam|(?<![a-z])(ff|ob|refs?|refhst|i0|io)(?![a-z])")
_PROJECTION = re.compile(r"proj|radio|tomo|data|sample|raw")
_ANGLES = re.compile(r".*(angle|theta).*\.(txt|csv|dat)")


def read_folder(folder: Path, keep: Callable[[Movie], Movie], *, angles: bool) -> Projections:
    """Each kind is a series of numbered files, a stack, or a folder of its own."""
    entries = [entry for entry in sorted(folder.iterdir()) if entry.name[0] != "."]
    groups: defaultdict[str, list[Path]] = defaultdict(list)
    for entry in entries:
        if entry.is_dir() and any(is_image(inner.name) for inner in entry.iterdir()):
            groups[entry.name.lower()].append(entry)
        elif entry.is_file() and is_image(entry.name):
            groups[re.sub(r"\d+$", "", entry.stem.lower())].append(entry)

    def series(paths: list[Path]) -> Series:
        if len(paths) == 1:
            movie = keep(open_movie(paths[0]))
        else:
            stack = open_folder(folder, choices := Choices(), [path.name for path in paths])
            stack.notes += choices.notes
            movie = keep(Movie(folder, stack, None))
        return Series(movie, range(len(movie)))

    # A sample may well be called "white_oak".
    shared = re.sub("[a-z]*$", "", os.path.commonprefix(list(groups)))  # noqa: RUF071 (not paths)
    darks = [name for name in groups if _DARK.search(name, len(shared))]
    flats = [name for name in groups if _FLAT.search(name, len(shared)) and name not in darks]
    rest = [name for name in groups if name not in darks + flats]
    if len(rest) > 1:
        rest = [name for name in rest if _PROJECTION.search(name, len(shared))] or rest
    if len(rest) != 1:
        found = listing([groups[name][0].name for name in rest]) or "none"
        raise Refusal(f"must hold one series of projections, but has: {found}.")
    scan = Projections(series(groups[rest[0]]))
    scan.flats, scan.darks = ([series(groups[name]) for name in kind] for kind in (flats, darks))
    lists = [entry for entry in entries if _ANGLES.fullmatch(entry.name.lower())] * angles
    if len(lists) > 1:
        raise Refusal(f"has {len(lists)} lists of angles. Name one with --angles.")
    scan.angles = from_file(lists[0]) if lists else None
    return scan
