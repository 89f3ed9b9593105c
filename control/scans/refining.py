"""Where an adaptive scan looks next."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

MAX_POINTS = 2000


def next_places(places: ArrayLike, values: ArrayLike) -> Iterator[list[float]]:
    """Halves the longest side of each cell, first of that which takes up most of the surface.

    Cells are intervals, triangles and so on between the points. Each axis and the values count
    as reaching from 0 to 1, so steep parts come first, and flat ones are not starved.
    """
    points, heights = np.array(places, float), _scaled(np.array(values, float))
    scaled = _scaled(points)
    dimensions = points.shape[1]
    if dimensions == 1:
        order = np.argsort(points[:, 0])
        cells = np.stack([order[:-1], order[1:]], axis=1)
    else:
        from scipy.spatial import Delaunay

        cells: NDArray[Any] = Delaunay(scaled, qhull_options="Qbb Qc Qz Q12 Qt").simplices
    corners = scaled[cells]
    size = np.abs(np.linalg.det(corners[:, 1:] - corners[:, :1])) ** (1 / dimensions)
    # The factor stops a jump, which never gets smaller, from taking every point.
    loss = np.hypot(size, np.ptp(heights[cells], axis=1)) * size**0.25
    for cell in cells[np.argsort(-loss, kind="stable")]:
        a, b = max(
            combinations(cell, 2),
            key=lambda side: float(np.linalg.norm(scaled[side[0]] - scaled[side[1]])),
        )
        yield ((points[a] + points[b]) / 2).tolist()


def _scaled(values: NDArray[Any]) -> NDArray[Any]:
    known = np.isfinite(values)
    values = np.where(known, values, values[known].mean() if known.any() else 0)
    span = np.ptp(values, axis=0)
    return (values - values.min(axis=0)) / np.where(span > 0, span, 1)
