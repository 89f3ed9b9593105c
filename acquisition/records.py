"""What counting finds and a run keeps."""

from dataclasses import dataclass, field
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray


class Landing(msgspec.Struct, frozen=True):
    """One particle. It is reported as provisional, then again as confirmed or withdrawn."""

    id: int
    state: Literal["provisional", "confirmed", "withdrawn"]
    frame: int
    """The first frame that shows the particle."""
    x: float
    """The column, with pixel centres at whole numbers."""
    y: float
    contrast: float
    """The step at the spot's centre, as a fraction of the background. Negative if dark."""
    score: float
    """The step, in standard deviations of the local noise after filtering."""
    sigma: float
    """The spot's width in pixels."""
    time_s: float | None = None
    x_um: float | None = None
    y_um: float | None = None
    reason: str = ""
    """Why it was withdrawn."""


@dataclass(frozen=True, slots=True)
class Evidence:
    """What lets a person judge a landing. Both arrays hold relative changes of brightness."""

    landing: int
    patch: NDArray[np.float32]
    """After over before, in a square centred on the pixel nearest to the landing."""
    trace: NDArray[np.float32]
    """The spot's centre in each frame from `first_frame` on."""
    first_frame: int


class Interval(msgspec.Struct, frozen=True):
    """Frames, first and last included, in which no landing counts."""

    first: int
    last: int
    cause: str


class Tally(msgspec.Struct, frozen=True):
    """The totals of one stretch of counting so far."""

    frames: int = 0
    """Frames analysed."""
    lost: int = 0
    """Frames between them that never reached the detector."""
    valid_frames: int = 0
    valid_time_s: float | None = None
    valid_area_px: float = 0.0
    """The pixels in which a landing could be seen, averaged over the valid frames."""
    valid_area_um2: float | None = None
    confirmed: int = 0
    withdrawn: dict[str, int] = {}
    """Counts by reason."""
    motion_px: float = 0.0
    """How far the image moved with the latest frame."""
    spoiled_by: str = ""
    """Why the latest frame does not count; empty if it does."""


@dataclass(slots=True)
class Findings:
    """What has become known since the last findings. Intervals come once, when they are over."""

    tally: Tally
    landings: list[Landing] = field(default_factory=list[Landing])
    evidence: list[Evidence] = field(default_factory=list[Evidence])
    intervals: list[Interval] = field(default_factory=list[Interval])
