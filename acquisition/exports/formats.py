"""Chooses an export's format, and sees that it appears whole."""

import os
from importlib import import_module
from pathlib import Path
from typing import Literal

from ...devices import StrettoError
from ..runs import Run, open_run
from .creating import creating
from .movies import Progress, movies_of

Format = Literal["csv", "nexus", "ome-tiff", "ome-zarr"]

_ENDINGS = {
    "csv": (".csv",),
    "nexus": (".nxs", ".nx", ".h5", ".hdf5"),
    "ome-tiff": (".tif", ".tiff", ".btf"),
    "ome-zarr": (".zarr",),
}


def export(
    run: Run | str | os.PathLike[str],
    out: str | os.PathLike[str],
    format: Format | None = None,
    *,
    table: str | None = None,
    counting: int | None = None,
    frames: bool = True,
    progress: Progress | None = None,
) -> None:
    """Writes a run as `out`, whose ending tells the format unless that is given.

    As CSV, a name that ends in .csv gets one `table`: by default its namesake, or else the
    landings. Any other name becomes a folder of all. `counting` keeps to the frames of one;
    `frames=False` leaves all out.
    """
    run, ending = run if isinstance(run, Run) else open_run(run), Path(out).suffix.lower()
    chosen = _format(out, ending, format)
    single = ending == ".csv"
    if table and not single:
        raise StrettoError(f"One table goes into a file that ends in .csv, and {out} does not.")
    if counting is not None and (chosen == "csv" or not frames):
        raise StrettoError(f"A counting chooses among the frames, and {out} would hold none.")
    if chosen == "csv":
        from .spreadsheets import write_all, write_one

        with creating(out) as draft:
            return write_one(run, table, Path(out).stem, draft) if single else write_all(run, draft)
    movies = movies_of(run, counting, progress) if frames else []
    if not movies and chosen != "nexus":
        lack = f"{run.path} has no recorded frames" if frames else "the frames are to be left out"
        raise StrettoError(f"{out} would be empty: {lack}. CSV and NeXus hold all else.")
    with creating(out, sum(movie.nbytes for movie in movies)) as draft:
        import_module(f".{chosen.replace('-', '_')}", __package__).write(run, movies, draft)


def _format(out: object, ending: str, asked: str | None) -> str:
    named = next((name for name, endings in _ENDINGS.items() if ending in endings), None)
    if asked and asked not in _ENDINGS:
        raise StrettoError(f"There is no format {asked!r}. There are: {', '.join(_ENDINGS)}.")
    if asked and named and asked != named:
        raise StrettoError(f"{out} is named like {named}. For {asked}, use {_ENDINGS[asked][0]}.")
    if not (chosen := asked or named):
        raise StrettoError(
            f"The name {out} tells no format. End it in .csv, .nxs, .h5, .ome.tif or .ome.zarr, "
            "or give the format csv for a folder of all tables."
        )
    return chosen
