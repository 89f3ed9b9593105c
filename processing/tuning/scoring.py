"""Scores found landings against labels, matched one to one."""

# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...acquisition import StrettoError
from .labels import Placed

PIXELS, FRAMES = 4.0, 10
_MOST_PAIRS = 10_000_000

Places = Iterable[Placed | Sequence[float]] | NDArray[Any]
"""Landings, labels, or rows that start with frame, x and y."""
Indices = NDArray[np.intp]


class Score(NamedTuple):
    hits: int = 0
    false: int = 0
    missed: int = 0
    position_error: float = math.nan
    """The root of the hits' mean squared distance from their labels, in pixels."""

    @property
    def errors(self) -> int:
        return self.false + self.missed

    @property
    def precision(self) -> float:
        return self.hits / (self.hits + self.false) if self.false else 1.0

    @property
    def recall(self) -> float:
        return self.hits / (self.hits + self.missed) if self.missed else 1.0

    @property
    def f1(self) -> float:
        return 2 * self.hits / (2 * self.hits + self.errors) if self.errors else 1.0

    @property
    def count_error(self) -> float:
        """The count's excess, as a share of the true count. Infinite for landings in a blank."""
        if true := self.hits + self.missed:
            return (self.false - self.missed) / true
        return math.inf if self.false else 0.0


def total(scores: Iterable[Score]) -> Score:
    """Of several movies together."""
    hits = false = missed = squares = 0
    for one in scores:
        hits, false, missed = hits + one.hits, false + one.false, missed + one.missed
        squares += one.hits and one.hits * one.position_error**2
    return Score(hits, false, missed, math.sqrt(squares / hits) if hits else math.nan)


def score(found: Places, labels: Places, pixels: float = PIXELS, frames: int = FRAMES) -> Score:
    """A hit lies within so many `pixels` and `frames` of a label that no other hit has."""
    ours, true = places(found), places(labels)
    rows, columns = matches(ours, true, pixels, frames)
    squares = np.sum((ours[rows, 1:] - true[columns, 1:]) ** 2)
    hits = len(rows)
    error = math.sqrt(squares / hits) if hits else math.nan
    return Score(hits, len(ours) - hits, len(true) - hits, error)


def matches(
    found: Places, labels: Places, pixels: float = PIXELS, frames: int = FRAMES
) -> tuple[Indices, Indices]:
    """Indices into both: as many pairs as there can be, and of those the closest."""
    from scipy.sparse import csr_matrix
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    ours, true = places(found), places(labels)
    rows, columns, distances = neighbours(ours, true, pixels, frames)
    alone = (np.bincount(rows)[rows] == 1) & (np.bincount(columns)[columns] == 1)
    pairs = [np.stack([rows[alone], columns[alone]])]
    rows, columns, distances = rows[~alone], columns[~alone], distances[~alone]
    # Each group of rivals is solved apart, as the solver's time grows with the square of its size.
    for group in _groups(rows, columns + len(ours)):
        own, across = np.unique(rows[group], return_inverse=True)
        theirs, down = np.unique(columns[group], return_inverse=True)
        # Each may stay unmatched, at a cost above all that the others could gain by it.
        spare = np.arange(len(own))
        costs = np.r_[1 + distances[group] / pixels, np.full(len(own), 3.0 + len(own))]
        graph = csr_matrix((costs, (np.r_[across, spare], np.r_[down, spare + len(theirs)])))
        left, right = min_weight_full_bipartite_matching(graph)
        real = right < len(theirs)
        pairs.append(np.stack([own[left[real]], theirs[right[real]]]))
    both = np.concatenate(pairs, axis=1)
    rows, columns = both[:, np.argsort(both[0])]
    return rows, columns


def neighbours(
    ours: NDArray[np.float64], theirs: NDArray[np.float64], pixels: float, frames: float
) -> tuple[Indices, Indices, NDArray[np.float64]]:
    """All pairs of rows within both limits, and their distances in pixels."""
    from scipy.spatial import KDTree

    if not (0 < pixels < math.inf and 0 <= frames < math.inf):
        raise StrettoError(
            f"A match lies within over 0 pixels and 0 or more frames, not {pixels} and {frames}."
        )
    scale = frames + 0.5, pixels, pixels
    one, other = KDTree(ours / scale), KDTree(theirs / scale)
    reach = 1 + 1e-9
    if len(ours) * len(theirs) > _MOST_PAIRS < one.count_neighbors(other, reach, math.inf):
        raise StrettoError(
            f"Over {_MOST_PAIRS:,} pairs lie within {pixels} pixels and {frames} frames. "
            "Give narrower limits, and check that x and y are in pixels."
        )
    near = one.sparse_distance_matrix(other, reach, math.inf, output_type="ndarray")
    apart = ours[near["i"]] - theirs[near["j"]]
    distances = np.hypot(apart[:, 1], apart[:, 2])
    within = (distances <= pixels) & (np.abs(apart[:, 0]) <= frames)
    return near["i"][within], near["j"][within], distances[within]


def places(things: Places) -> NDArray[np.float64]:
    """As rows of frame, x and y."""
    if not isinstance(things, np.ndarray):
        things = [
            one[:3] if isinstance(one, Sequence | np.ndarray) else (one.frame, one.x, one.y)
            for one in things
        ]
    if not len(rows := np.asarray(things, float)):
        return np.empty((0, 3))
    if rows.ndim != 2 or rows.shape[1] < 3 or not np.isfinite(rows[:, :3]).all():
        raise StrettoError(
            "Landings and labels are rows of finite numbers: frame, x and y. "
            f"These have the shape {rows.shape}."
        )
    return rows[:, :3]


def _groups(starts: Indices, ends: Indices, size: int = 1000) -> list[Indices]:
    """Indices of a graph's edges, in groups of whole components with about `size` edges."""
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    if not len(starts):
        return []
    graph = coo_matrix((np.ones(len(starts)), (starts, ends)), (ends.max() + 1,) * 2)
    parts = connected_components(graph, directed=False)[1][starts]
    order = np.argsort(parts, kind="stable")
    cuts = np.unique(np.searchsorted(parts[order], parts[order][::size]))
    return np.split(order, cuts[1:])
