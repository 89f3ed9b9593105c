"""Frames as OME-Zarr 0.5, on Zarr 3. Uncompressed, a chunk is a file of plain pixels."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..runs import Run
from .movies import Movie
from .tables import description
from .text import legible

_LOG = {
    "counting": ("counting", None),
    "frame": ("number", None),
    "time": ("time", "second"),
    "exposure": ("exposure", "second"),
}


def write(run: Run, movies: Sequence[Movie], folder: Path) -> None:
    name, about = run.path.resolve().name, json.loads(description(run))
    if len(movies) == 1:
        return _image(folder, movies[0], name, stretto=about)
    _group(folder, ome={"version": "0.5", "bioformats2raw.layout": 3}, stretto=about)
    _group(folder / "OME", ome={"version": "0.5", "series": [*map(str, range(len(movies)))]})
    for number, movie in enumerate(movies):
        _image(folder / str(number), movie, name)


def _image(folder: Path, movie: Movie, name: str, **attributes: object) -> None:
    interval, (x, y) = movie.interval, movie.pixel_size or (1.0, 1.0)
    space = {"type": "space"} | ({"unit": "micrometer"} if movie.pixel_size else {})
    time = {"type": "time"} | ({"unit": "second"} if interval else {})
    start = float(movie.log["time"][0]) if interval else 0.0
    transforms = [
        {"type": "scale", "scale": [interval or 1.0, y, x]},
        {"type": "translation", "translation": [start, 0.0, 0.0]},
    ]
    scales = {
        "name": legible(f"{name}, {movie.camera}"),
        "axes": [{"name": "t", **time}, {"name": "y", **space}, {"name": "x", **space}],
        "datasets": [{"path": "0", "coordinateTransformations": transforms}],
    }
    _group(folder, ome={"version": "0.5", "multiscales": [scales]}, **attributes)
    _array(folder / "0", movie.shape, movie.dtype, movie.block, movie.blocks())
    _group(folder / "frames")
    for key, (field, unit) in _LOG.items():
        values = movie.log[field]
        _array(folder / "frames" / key, values.shape, values.dtype, len(values), [values], unit)


def _group(folder: Path, **attributes: object) -> None:
    _node(folder, node_type="group", attributes=attributes)


def _array(
    folder: Path,
    shape: Sequence[int],
    dtype: np.dtype[Any],
    length: int,
    chunks: Iterable[NDArray[Any]],
    unit: str | None = None,
) -> None:
    _node(
        folder,
        node_type="array",
        shape=shape,
        data_type=dtype.name,
        chunk_grid={"name": "regular", "configuration": {"chunk_shape": [length, *shape[1:]]}},
        chunk_key_encoding={"name": "default", "configuration": {"separator": "/"}},
        fill_value=0,
        codecs=[{"name": "bytes", "configuration": {"endian": "little"}}],
        dimension_names=[*"tyx"[: len(shape)]],
        attributes={"unit": unit} if unit else {},
    )
    for number, chunk in enumerate(chunks):
        file = folder.joinpath("c", str(number), *"0" * (len(shape) - 1))
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("wb") as stream:
            stream.write(np.ascontiguousarray(chunk, dtype.newbyteorder("<")).data)
            stream.truncate(length * chunk[0].nbytes)  # the last chunk is as large as the others


def _node(folder: Path, **metadata: object) -> None:
    folder.mkdir()
    (folder / "zarr.json").write_text(json.dumps({"zarr_format": 3, **metadata}, indent=1))
