"""A whole scan's slices, in two passes: over its projections, and then over its sinograms."""

import contextlib
import itertools
import math
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any, Literal

import numpy as np
from numpy.typing import NDArray

from ...acquisition import StrettoError
from ...acquisition.sources.projections import Projections, average
from ..graph import Graph, frames
from ..opencl import Device, Runtime
from ..operations import absolute, correct, crop
from ..scale import Workers
from ..statistics import mean
from .centre import find_centre, is_full_turn
from .corrections import (
    attenuation,
    mended,
    remove_outliers,
    remove_rings,
    retrieve_phase,
    transmission,
)
from .geometry import Geometry
from .laminography import laminogram
from .slices import reconstruct
from .store import Store

Values = Literal["counts", "transmission", "attenuation"]
Floats = NDArray[np.float32]

_SLAB_BYTES = 64 << 20
_SAMPLES = 8  # Rows from which the centre is found.
_LEAST_LIT = 0.1  # Of a projection's pixels. With fewer, the beam or the camera had failed.


@dataclass(frozen=True)
class Recipe:
    values: Values = "counts"
    outliers: float | None = None
    phase: tuple[float, float, float, float] | None = None
    """The arguments of `retrieve_phase`."""
    rings: bool = False
    centre: float | None = None
    tilt: float = 0
    rows: slice = field(default_factory=lambda: slice(None))
    scale: float = 1
    options: Mapping[str, Any] = field(default_factory=dict[str, Any])
    """For `reconstruct`, or with a tilt for `laminogram`."""


class Volume:
    """Making one corrects the projections into `scratch`, and finds what the recipe leaves open."""

    def __init__(
        self,
        scan: Projections,
        recipe: Recipe,
        scratch: IO[bytes],
        device: Device,
        advance: Callable[[int], None],
    ) -> None:
        self._recipe, self.notes = recipe, list[str]()
        (height, width), count = scan.images.frames.shape, len(scan.images.numbers)
        self._rows = rows = range(height)[recipe.rows]
        if not rows:
            raise StrettoError(f"The rows go from 0 to {height - 1}, so --rows picks none.")
        trial = np.linspace(0, 360, count, False) if scan.angles is None else scan.angles
        # A bad option fails here, and not after the first pass.
        _graph(recipe, trial, recipe.centre, rows).stages((count, width), np.float32)

        kept = range(height) if recipe.tilt else rows
        self._store = store = Store(scratch, count, (len(kept), width))
        lit = np.zeros(count, bool)
        corrected = self._corrections(scan, kept).run(scan.images.batches(), device)
        for n, result in enumerate(corrected):
            if result["lit"] >= _LEAST_LIT:
                store.append(result["integrals"])
                lit[n] = True
            advance(n + 1)
        store.finish()
        if 2 * store.count <= count:
            raise StrettoError(
                f"{count - store.count} of {count} projections show no light, or the flats are no "
                "brighter than the darks. Check which is which."
            )
        if store.count < count:
            self.notes.append(f"{count - store.count} projections show no light, and are left out")

        # Only at the middle row of a leaning axis are opposite views about mirror images.
        middles = (np.arange(_SAMPLES) + 0.5) * len(kept) // _SAMPLES
        picked = [len(kept) // 2] if recipe.tilt else np.unique(middles.astype(int)).tolist()
        sample = np.concatenate([store.sinograms(range(row, row + 1)) for row in picked])
        angles = scan.angles
        if angles is None:
            span = 360 if is_full_turn(sample) else 180
            angles = np.linspace(0, span, count, endpoint=False)
            self.notes.append(
                f"no angles are stated, so even steps from 0° up to {span}° are taken"
            )
        self.angles = angles[lit]
        self.centre = find_centre(sample, self.angles) if recipe.centre is None else recipe.centre
        size = Geometry.of((store.count, width), self.angles, self.centre).size
        self.shape = len(rows), size, size

    def slices(self, crew: Workers) -> Iterator[Floats]:
        recipe, store, count = self._recipe, self._store, len(self._rows)
        pixels = max(self.shape[1] ** 2, store.count * store.columns)
        step = min(max(_SLAB_BYTES // (4 * pixels), 1), -(-count // crew.count))
        slabs = [range(count)[first : first + step] for first in range(0, count, step)]
        if not recipe.tilt:
            prepare = partial(_upright, recipe, self.angles, self.centre)
            yield from itertools.chain.from_iterable(crew.map(prepare, map(store.sinograms, slabs)))
            return
        prepare = partial(_leaning, recipe, self.angles, self.centre)
        for slab in slabs:
            rows = self._rows[slab.start : slab.stop]
            parts = crew.map(prepare, ((rows, *each) for each in store.blocks(range(store.rows))))
            yield from sum(parts, np.zeros((len(slab), *self.shape[1:]), np.float32))

    def _corrections(self, scan: Projections, rows: range) -> Graph:
        recipe, flat, dark = self._recipe, 1, 0
        region = 0, rows.start, scan.images.frames.shape[1], len(rows)
        if recipe.values == "attenuation":
            if recipe.outliers or recipe.phase:
                raise StrettoError("Outliers and phase need counts or transmission.")
            lit = mean(absolute(frames) < math.inf)
            return Graph(integrals=crop(mended(frames, -1e30, 0), region), lit=lit)
        if recipe.values == "counts":
            if not scan.flats:
                raise StrettoError(
                    "The scan has no flats. Name them with --flats, or if it is corrected already, "
                    "say --values transmission or --values attenuation."
                )
            flat, dark = average(scan.flats), average(scan.darks) if scan.darks else 0
            self.notes += ["there are no darks, so the dark level is taken as 0"] * (not scan.darks)
        passed = transmission(frames, flat, dark)
        if recipe.outliers is not None:
            passed = remove_outliers(passed, recipe.outliers)
        if recipe.phase:
            passed = retrieve_phase(passed, *recipe.phase)
        lit = mean(correct(frames, dark, flat) > 0)
        return Graph(integrals=crop(attenuation(passed), region), lit=lit)


def _graph(
    recipe: Recipe,
    angles: NDArray[Any],
    centre: float | None,
    heights: range = range(1),
    level: int = 0,
    part: tuple[int, int] | None = None,
) -> Graph:
    if not recipe.tilt:
        sinogram = remove_rings(frames) if recipe.rings else frames
        return Graph(out=reconstruct(sinogram, angles, centre, **recipe.options) * recipe.scale)
    if recipe.rings or set(recipe.options) - {"filter"}:
        raise StrettoError("With a tilt, there is only back-projection, and no removal of rings.")
    ends = heights.start - level, heights.stop - level
    found = laminogram(
        frames, angles, recipe.tilt, ends, centre, level, **recipe.options, part=part
    )
    return Graph(out=found * recipe.scale)


@contextlib.contextmanager
def _upright(
    recipe: Recipe, angles: NDArray[Any], centre: float, device: Runtime
) -> Generator[Callable[[Floats], Floats]]:
    graph = _graph(recipe, angles, centre)
    yield lambda sinograms: graph(sinograms, device)["out"]


@contextlib.contextmanager
def _leaning(
    recipe: Recipe, angles: NDArray[Any], centre: float, device: Runtime
) -> Generator[Callable[[tuple[range, range, Floats]], Floats]]:
    def work(item: tuple[range, range, Floats]) -> Floats:
        rows, part, block = item
        graph = _graph(recipe, angles, centre, rows, len(block) // 2, (part.start, part.stop))
        return graph(block.swapaxes(0, 1), device)["out"][0]

    yield work
