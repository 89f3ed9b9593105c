"""Writes a graph's results: images as TIFF, numbers as CSV, all of them or nothing."""

import contextlib
import csv
import math
import os
import secrets
import shutil
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ...acquisition import StrettoError
from .running import Result, RunningGraph

Outputs = Mapping[str, tuple[tuple[int, ...], np.dtype[Any]]]
Write = Callable[[Result], None]

_READINGS = "readings.csv"
_CLASSIC_BYTES = 4_000_000_000  # Beyond this a TIFF must be a BigTIFF, which fewer programs open.


def refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise StrettoError(f"{path} exists, and is never overwritten. Choose a new name.")
    if not path.absolute().parent.is_dir():
        raise StrettoError(f"Cannot write {path}: there is no folder {path.absolute().parent}.")


def write_results(path: Path, graph: RunningGraph, results: Iterable[Result], length: int) -> int:
    """Makes a folder, or one file where the suffix asks for it, and returns the number of frames.

    `length` is the most frames that may come. `path` appears only once all is on the disk.
    """
    files = _files(graph)
    single = {".tif": ".tif", ".tiff": ".tif", ".csv": ".csv"}.get(path.suffix.lower())
    if path.suffix[1:2].isalpha() and not single:
        raise StrettoError(f"Cannot write {path}: name a .tif file, a .csv file, or a folder.")
    if single and [Path(name).suffix for name in files] != [single]:
        raise StrettoError(
            f"This graph's outputs make {' and '.join(files)}, which {path} cannot hold. "
            f"Name a folder, such as {path.with_suffix('')}."
        )
    refuse_existing(path)
    draft, count = path.with_name(f".{secrets.token_hex(4)}.part"), 0
    try:
        draft.mkdir()
        with contextlib.ExitStack() as stack:
            writers = [
                stack.enter_context(
                    _table(draft / name, held, graph.columns.get(next(iter(held))))
                    if name.endswith(".csv")
                    else _pages(draft / name, held, length)
                )
                for name, held in files.items()
            ]
            missing = set(graph.outputs)
            for result in results:
                count += 1
                missing -= result.keys()
                for write in writers:
                    write(result)
        if missing:
            raise StrettoError(f"Output {min(missing)!r} needs more than the {count} frames given.")
        for name in files:
            with (draft / name).open("rb+") as file:
                os.fsync(file)
        refuse_existing(path)
        (draft / next(iter(files)) if single else draft).rename(path)
    except OSError as error:
        raise StrettoError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return count


def _files(graph: RunningGraph) -> dict[str, Outputs]:
    """Which outputs each file holds."""
    outputs = graph.outputs
    readings = {name: output for name, output in outputs.items() if not output[0]}
    files: dict[str, Outputs] = {_READINGS: readings} if readings else {}
    for name, (shape, dtype) in outputs.items():
        file = f"{name}.tif" if len(shape) > 1 and name not in graph.columns else f"{name}.csv"
        taken = file.lower() in map(str.lower, files) if shape else name in ("frame", "time_s")
        if taken or not name.isidentifier():
            raise StrettoError(
                f"No file or column can be named after the output {name!r}. Rename it."
            )
        if shape:
            files[file] = {name: (shape, dtype)}
    return files


@contextlib.contextmanager
def _table(path: Path, outputs: Outputs, listed: Sequence[str] | None) -> Generator[Write]:
    """A line for each frame or, where the columns of a table are `listed`, for each of its rows."""
    columns = listed or [
        f"{name}_{n}" if shape else name
        for name, (shape, _) in outputs.items()
        for n in range(math.prod(shape))
    ]
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = csv.writer(file, lineterminator="\n")
        rows.writerow(["frame", "time_s", *columns])

        def write(result: Result) -> None:
            if result.keys().isdisjoint(outputs):
                return
            time = result.info.time
            cells: list[object] = [result.info.number, "" if math.isnan(time) else f"{time:.6f}"]
            if listed:
                table = result[next(iter(outputs))]
                rows.writerows(map(str, [*cells, *row]) for row in table[~np.isnan(table[:, 0])])
                return
            for name, (shape, dtype) in outputs.items():
                if name in result:  # In its own type, a number is written with no false digits.
                    cells += list(np.array(result[name], "u1" if dtype.kind == "b" else dtype).flat)
                else:
                    cells += [""] * math.prod(shape)
            rows.writerow(map(str, cells))

        yield write


@contextlib.contextmanager
def _pages(path: Path, outputs: Outputs, length: int) -> Generator[Write]:
    ((name, (shape, dtype)),) = outputs.items()
    big = length * (math.prod(shape) * dtype.itemsize + 512) > _CLASSIC_BYTES
    photometric = "rgb" if shape[2:] in ((3,), (4,)) else "minisblack"
    with tifffile.TiffWriter(path, bigtiff=big) as file:

        def write(result: Result) -> None:
            if (page := result.get(name)) is not None:
                page = page * np.uint8(255) if dtype.kind == "b" else page
                file.write(page, contiguous=True, photometric=photometric)

        yield write
