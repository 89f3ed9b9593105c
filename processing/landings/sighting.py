"""One measured peak, and the rules for when two of them are one particle."""

import math

import numpy as np
from numpy.typing import NDArray

from ...acquisition import Evidence
from .settings import BLOCK, WINDOW

HEAD, SPAN, PATCH = 12, 2 * WINDOW * BLOCK, 25
"""A record of measure.cl is HEAD numbers, a trace of up to SPAN frames, and a square patch."""
RINGS = 48
"""How far a particle's rings reach, in pixels."""
_RING_SHARE, _LOBE_SHARE = 0.3, 0.7  # Of the core's strength, with room for noise.
_LOBE_SIGMAS, _TWIN_SIGMAS, _BLEND_SIGMAS = 6, 4, 1.8


class Sighting:
    """A record of measure.cl, whose first numbers are given as a list too."""

    __slots__ = (  # noqa: RUF023  (in the record's order)
        "x", "y", "contrast", "sigma", "score", "onset", "lead", "length", "final", "stays",
        "slack", "record",
    )  # fmt: skip

    def __init__(self, step: int, head: list[float], record: NDArray[np.float32]) -> None:
        _, self.x, self.y, self.contrast, self.sigma, self.score = head[:6]
        onset, self.lead, self.length, self.final, self.stays, clarity = head[6:]
        self.onset = step * BLOCK + int(onset)
        """The first frame that shows it, counted as frames arrived."""
        self.slack = 2 + 20 / clarity**2 if clarity > 1.2 else 2 * BLOCK
        """By how many frames that may be off, given its step over one frame's noise."""
        self.record = record

    def evidence(self, landing: int, frame: int) -> Evidence:
        record = self.record.copy()
        trace, patch = record[HEAD : HEAD + int(self.length)], record[HEAD + SPAN :]
        return Evidence(landing, patch.reshape(PATCH, PATCH), trace, frame - int(self.lead))

    def outranks(self, other: "Sighting") -> bool:
        """Whether it is the better view of the same particle."""
        own = self.final, self.stays, abs(self.score)
        return own > (other.final, other.stays, abs(other.score))

    def repeats(self, other: "Sighting") -> bool:
        return (
            abs(self.onset - other.onset) <= self.slack + other.slack
            and math.hypot(self.x - other.x, self.y - other.y) < max(3.0, 1.2 * other.sigma)
            and self.score * other.score > 0
        )

    def belongs_to(self, core: "Sighting") -> bool:
        """Whether it is a lobe or ring of that spot: weaker, close by, and of the same moment.

        The stronger it is, the likelier a particle of its own, so the closer it must be.
        """
        apart = abs(self.onset - core.onset)
        if apart > self.slack or abs(self.score) >= abs(core.score):
            return False
        share = math.sqrt(abs(self.contrast / core.contrast * self.score / core.score))
        if share < _RING_SHARE:
            reach = RINGS
        elif share < _LOBE_SHARE:
            reach = _LOBE_SIGMAS * core.sigma
        else:
            reach = (_TWIN_SIGMAS if apart <= 1 else _BLEND_SIGMAS) * core.sigma
        return math.hypot(self.x - core.x, self.y - core.y) < reach
