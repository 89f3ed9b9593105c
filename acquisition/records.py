"""What counting finds and a run keeps."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from .estimates import Concentration, Sizes

if TYPE_CHECKING:
    from .runs.summary import Summary


class Landing(msgspec.Struct, frozen=True):
    """One particle. It is reported as provisional, then again as confirmed or withdrawn.

    One that leaves after that is reported anew, as "left", with the frame at which it was gone.
    """

    id: int
    state: Literal["provisional", "confirmed", "withdrawn", "left"]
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
    position_error: float | None = None
    """One standard deviation of x and of y, in pixels."""
    contrast_error: float | None = None
    region: str = ""
    """The named region that it lies in, if any."""

    def __str__(self) -> str:
        state = f"{self.state} ({self.reason})" if self.reason else self.state
        place = f"x = {self.x:.1f}, y = {self.y:.1f}" + f" in {self.region}" * bool(self.region)
        contrast = f"contrast {100 * self.contrast:.2f} %"
        return f"Landing {self.id}, {state}: frame {self.frame}, {place}, {contrast}"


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


class Coverage(NamedTuple):
    """Frames, first and last included, that the detector is done with, and what it could see."""

    first: int
    last: int
    seconds: float
    """NaN where frames have no times."""
    area_px: float
    """0 if they are spoiled."""
    regions: Mapping[str, float] = {}
    """The part of that area in each named region."""


class Region(msgspec.Struct, frozen=True):
    """A named region's part of a count, and of its valid area."""

    count: int = 0
    valid_area_px: float = 0.0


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
    """The most that the image moved from one of the latest few frames to the next."""
    spoiled_by: str = ""
    """Why the latest frame does not count; empty if it does."""
    left: int = 0
    """Particles that left the film."""
    averaging: int = 1
    regions: dict[str, Region] = {}

    def __str__(self) -> str:
        from .runs.summary import summarise

        valid = f"{self.valid_frames:,} valid frames of {self.frames:,}"
        return f"{self.confirmed:,} confirmed in {valid}: {summarise([self]).rate_text}"


@dataclass(slots=True)
class Findings:
    """What has become known since the last findings. Intervals come once, when they are over."""

    tally: Tally
    landings: list[Landing] = field(default_factory=list[Landing])
    evidence: list[Evidence] = field(default_factory=list[Evidence])
    intervals: list[Interval] = field(default_factory=list[Interval])
    coverage: list[Coverage] = field(default_factory=list[Coverage])


class Measurement(msgspec.Struct, frozen=True):
    """What landed from one liquid. An unknown number is None."""

    id: int
    """Counts a run's measurements from 1."""
    label: str
    kind: Literal["sample", "blank"] = "sample"
    row: dict[str, str] = {}
    """Its row of the sample sheet."""
    ended: str = "unfinished"
    """What it reached: "valid time", "count" or "precision". Otherwise it is "unfinished"."""
    count: int = 0
    valid_frames: int = 0
    valid_time_s: float | None = None
    valid_area_px: float = 0.0
    valid_area_um2: float | None = None
    flow_ul_min: float | None = None
    start_s: float | None = None
    """When its first frame was due, on the session's clock."""
    regions: dict[str, Region] = {}
    concentration: Concentration | None = None
    sizes: Sizes | None = None
    """Both are None without a calibration."""
    flags: list[str] = []
    """Signs that the rate is not the liquid's own, such as carry-over or a bare patch."""

    def region(self, name: str) -> "Measurement":
        """The same measurement, within one named region."""
        part = self._totals().region(name)
        return msgspec.structs.replace(
            self,
            count=part.confirmed,
            valid_area_px=part.valid_area_px,
            valid_area_um2=part.valid_area_um2,
            regions={},
            concentration=self.concentration and self.concentration.regions.get(name),
            sizes=None,
        )

    @property
    def rate(self) -> float | None:
        """Landings in `rate_unit`, or None if no time was valid."""
        return self._totals().rate

    @property
    def rate_error(self) -> float | None:
        """The counting error of the rate: one standard deviation."""
        return self._totals().rate_error

    @property
    def rate_upper_95(self) -> float | None:
        """The rate is below this with 95 % confidence. Unlike the error, it suits a count of 0."""
        n = self.count + 1
        limit = n * (1 - 1 / (9 * n) + 1.645 / (3 * n**0.5)) ** 3  # Byar's, good to 1 %
        one = msgspec.structs.replace(self, count=1).rate
        return one and one * (limit if self.count else 3)  # for none, as the summary prints it

    @property
    def rate_unit(self) -> str:
        return self._totals().rate_unit

    def __str__(self) -> str:
        usual = "sample", "valid time", "count", "precision"
        remarks = [word for word in (self.kind, self.ended) if word not in usual]
        name = f"{self.label} ({', '.join(remarks)})" if remarks else self.label
        time = f"{self.valid_time_s:,.1f} s" if self.valid_time_s else f"{self.valid_frames} frames"
        parts = "".join(f"; {key}: {part.count:,}" for key, part in self.regions.items())
        counted = f"{name}: {self.count:,} in {time}, {self._totals().rate_text}{parts}"
        return "\n  ".join([counted, *self.results(), *(f"! {flag}" for flag in self.flags)])

    def results(self) -> list[str]:
        """What the calibration makes of it, in words."""
        whole = self.concentration
        regions = whole.regions if whole and whole.status != "refused" else {}
        lines = [whole, *(f"in {name}: {part}" for name, part in regions.items()), self.sizes]
        return [str(line) for line in lines if line]

    def _totals(self) -> "Summary":
        from .runs.summary import Summary

        return Summary(
            confirmed=self.count,
            valid_frames=self.valid_frames,
            valid_time_s=self.valid_time_s,
            valid_area_px=self.valid_area_px,
            valid_area_um2=self.valid_area_um2,
            regions=self.regions,
        )
