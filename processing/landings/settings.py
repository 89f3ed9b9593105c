"""What a user can tell the detector, and the figures that its parts agree on."""

import math
from typing import Literal

import msgspec
import numpy as np

from ...acquisition import StrettoError
from .choices import Classifier, Launch, Stages, Template, check_ranges, check_template

BLOCK = 8
"""Frames that are averaged before any filtering. Each block makes one step of the detector."""
WINDOW = 6
"""The most blocks on each side of a boundary that are compared."""
SHORT = 2
"""The blocks on each side in the short windows, which part neighbours and outrun slow changes."""
TILE = 16
"""Bins on a side, for the local median and noise. The tiles of `Cover` are half as wide."""
MARGIN = 2
"""Clean blocks that a landing needs on each side of its own."""
DELAY = WINDOW + 3
"""Steps after its block at which all is known of a landing and its neighbours."""
FEWEST_FRAMES = 64
SMALLEST_SIDE = 32
MOST_AVERAGED = 1024
MOST_REGIONS = 250
ENDLESS = 1e30
"""Stands for infinity in a limit."""
FACTS = "polarity", "full_scale", "black_level", "pixel_size", "averaging", "mask", "regions"
"""The settings that describe a camera and a sample, as opposed to a method."""

Area = tuple[tuple[int, int, int, int], ...]
"""Rectangles of pixels, each as x, y, width and height."""

_POSITIVE = (
    "full_scale", "threshold", "ring_share", "lobe_share", "lobe_sigmas", "twin_sigmas",
    "least_shift", "light_jump", "bubble_contrast", "least_sharpness",
)  # fmt: skip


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
    averaging: int = 1
    """Frames that are averaged into one first, for spots that a mean of 48 does not show."""
    mask: Area = ()
    """Where nothing is counted. It is no valid area."""
    regions: dict[str, Area] = {}
    """Parts of the field that are also counted apart."""
    sigmas: tuple[float, float, float] = (1.3, 2.5, 4.5)
    """The filters' widths in pixels. A spot of 1 to 6 keeps 95 % of its score in one of these."""
    ring_share: float = 0.3
    """A spot of the same moment that is weaker than this share of another, within 24 pixels, is its
    ring. Further out, the share falls as the root of the distance."""
    lobe_share: float = 0.7
    lobe_sigmas: float = 6.0
    """One that is weaker than `lobe_share` is a lobe, within this many widths of the other."""
    twin_sigmas: float = 3.5
    """A stronger one is a lobe within this many of the other's lengths."""
    least_shift: float = 0.02
    """Pixels that the image must move in a frame for vibration. Less is fitted and removed."""
    light_jump: float = 0.25
    """A larger jump of brightness spoils the time. Smaller ones are divided out."""
    bubble_contrast: float = 0.12
    """Area whose light has changed by this share against the rest is under a bubble."""
    least_sharpness: float = 0.4
    """Focus is lost when the image's squared gradients fall below this share of their best."""
    template: Template = ()
    """The spot's own picture, which takes the place of the middle filter."""
    stages: Stages | None = None
    limits: dict[str, tuple[float, float]] = {}
    """A candidate with one of these features outside its range is withdrawn."""
    classifier: Classifier | None = None
    outlines: bool = False
    """Whether each landing's evidence has its outline and features."""
    launch: Launch = Launch()

    def __post_init__(self) -> None:
        self._check_forms()
        if self.polarity not in ("bright", "dark"):
            raise StrettoError(f"The polarity is 'bright' or 'dark', not {self.polarity!r}.")
        numbers = [(name.replace("_", " "), getattr(self, name)) for name in _POSITIVE]
        for name, value in [*numbers, *(("pixel size", side) for side in self.pixel_size or ())]:
            if value is not None and not 0 < value < ENDLESS:
                raise StrettoError(f"The {name} must be a number above 0, not {value}.")
        if max(self.ring_share, self.lobe_share) > 1:
            raise StrettoError(
                f"The shares of a ring and a lobe are 1 at most, not {self.ring_share} and "
                f"{self.lobe_share}."
            )
        if not -math.inf < self.black_level < (self.full_scale or math.inf):
            raise StrettoError(
                f"The black level must lie below full scale, not {self.black_level}."
            )
        if not 1 <= self.averaging <= MOST_AVERAGED:
            raise StrettoError(
                f"The averaging is from 1 to {MOST_AVERAGED:,} frames, not {self.averaging}."
            )
        if not 0.5 <= self.sigmas[0] < self.sigmas[1] < self.sigmas[2] <= 6:
            raise StrettoError(f"The sigmas must rise, from 0.5 to 6 at most, not {self.sigmas}.")
        if len(self.regions) > MOST_REGIONS or not all(name.strip() for name in self.regions):
            raise StrettoError(f"There can be {MOST_REGIONS} regions, and each needs a name.")
        if self.template:
            check_template(self.template)
        elif self.stages and self.stages.spatial == "template":
            raise StrettoError('spatial = "template" needs a template: a picture of one spot.')
        if self.limits:
            from .judging import FEATURES

            # A run records the settings as JSON, which has no infinity.
            finite = {
                name: (max(low, -ENDLESS), min(high, ENDLESS))
                for name, (low, high) in self.limits.items()
            }
            msgspec.structs.force_setattr(self, "limits", finite)
            check_ranges(self.limits, FEATURES)

    def _check_forms(self) -> None:
        """A file's types are checked as it is read, but those that Python gives are not."""
        if self.pixel_size is not None and np.shape(self.pixel_size) != (2,):
            raise StrettoError(
                f"The pixel size is two numbers, along x and y, not {self.pixel_size!r}."
            )
        if np.shape(self.sigmas) != (3,):
            raise StrettoError(f"The sigmas are three numbers, not {self.sigmas!r}.")
        if isinstance(self.template, np.ndarray):
            raise StrettoError("Make a template of a picture with as_template().")
        areas = self.mask, *self.regions.values()
        if not all(np.shape(area[:1]) in ((0,), (1, 4)) for area in areas):
            raise StrettoError(
                "The mask and each region are a list of rectangles (x, y, width, height). "
                "For a single one, or an image, use with_areas()."
            )

    @property
    def sign(self) -> int:
        return 1 if self.polarity == "bright" else -1
