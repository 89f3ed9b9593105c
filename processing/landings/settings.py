"""What a user can tell the detector, and the figures that its parts agree on."""

import math
from typing import Literal

import msgspec

from ...acquisition import StrettoError

BLOCK = 8
"""Frames that are averaged before any filtering. Each block makes one step of the detector."""
WINDOW = 6
"""The most blocks on each side of a boundary that are compared."""
MARGIN = 2
"""Clean blocks that a landing needs on each side of its own."""
DELAY = WINDOW + 3
"""Steps after its block at which all is known of a landing and its neighbours."""
FEWEST_FRAMES = 64
SMALLEST_SIDE = 32


class DetectorSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Ordinary recordings need none of these."""

    polarity: Literal["bright", "dark"] = "bright"
    full_scale: float | None = None
    """The count at which the camera saturates. None: judged from the frames."""
    black_level: float = 0.0
    """The count that a pixel reads in the dark."""
    pixel_size: tuple[float, float] | None = None
    """Micrometres on the film, along x and y."""
    threshold: float = 5.7
    """The least score of a landing."""

    def __post_init__(self) -> None:
        if self.polarity not in ("bright", "dark"):
            raise StrettoError(f"The polarity is 'bright' or 'dark', not {self.polarity!r}.")
        numbers = [("full scale", self.full_scale), ("threshold", self.threshold)]
        for name, value in [*numbers, *(("pixel size", side) for side in self.pixel_size or ())]:
            if value is not None and not 0 < value < math.inf:
                raise StrettoError(f"The {name} must be a number above 0, not {value}.")
        if not -math.inf < self.black_level < (self.full_scale or math.inf):
            raise StrettoError(
                f"The black level must lie below full scale, not {self.black_level}."
            )

    @property
    def sign(self) -> int:
        return 1 if self.polarity == "bright" else -1
