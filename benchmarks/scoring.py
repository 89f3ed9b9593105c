"""Scores found landings against true ones, matched one to one."""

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


def score(found, truth, pixels=4.0) -> Score:
    hits = len(matches(found, truth, pixels)[0])
    return Score(hits, len(found) - hits, len(truth) - hits)


def detect(frames, **settings):
    """The confirmed landings of an array of frames, as (frame, x, y, contrast, sigma, score)."""
    count = len(frames)
    with Detector(frames.shape[1:], frames.dtype, DetectorSettings(**settings)) as detector:
        batch = Batch(frames, range(count), [FrameInfo(n) for n in range(count)])
        landings = detector.feed(batch).landings + detector.finish().landings
    return [
        (a.frame, a.x, a.y, a.contrast, a.sigma, a.score)
        for a in landings
        if a.state == "confirmed"
    ]
