"""Scores found landings against true ones, matched one to one."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from stretto.acquisition import Batch, FrameInfo
from stretto.processing.landings import Detector, DetectorSettings


class Score(NamedTuple):
    hits: int
    false: int
    missed: int

    @property
    def f1(self) -> float:
        return 2 * self.hits / max(2 * self.hits + self.false + self.missed, 1)


def matches(found, truth, pixels=4.0, frames=10):
    """Indices into both, which are sequences of anything that starts with frame, x and y."""
    a, b = (np.array([row[:3] for row in rows], float).reshape(-1, 3) for rows in (found, truth))
    distance = np.hypot(a[:, None, 1] - b[:, 1], a[:, None, 2] - b[:, 2])
    allowed = (distance <= pixels) & (np.abs(a[:, None, 0] - b[:, 0]) <= frames)
    rows, columns = linear_sum_assignment(np.where(allowed, distance, 1e6))
    return rows[allowed[rows, columns]], columns[allowed[rows, columns]]


def score(found, truth, pixels=4.0, frames=10) -> Score:
    hits = len(matches(found, truth, pixels, frames)[0])
    return Score(hits, len(found) - hits, len(truth) - hits)


def batches(frames, size=256):
    """Of an array, or of any other iterable of frames."""
    frames, first = iter(frames), 0
    while len(part := np.array(list(itertools.islice(frames, size)))):
        yield Batch(part, range(len(part)), [FrameInfo(first + n) for n in range(len(part))])
        first += len(part)


def analyse(frames, **settings):
    """All the findings of the frames."""
    first = next(rest := batches(frames))
    shape, dtype = first.memory.shape[1:], first.memory.dtype
    with Detector(shape, dtype, DetectorSettings(**settings)) as detector:
        return [*map(detector.feed, itertools.chain([first], rest)), detector.finish()]


def detect(frames, **settings):
    """The confirmed landings, as (frame, x, y, contrast, sigma, score)."""
    return [
        (a.frame, a.x, a.y, a.contrast, a.sigma, a.score)
        for findings in analyse(frames, **settings)
        for a in findings.landings
        if a.state == "confirmed"
    ]
