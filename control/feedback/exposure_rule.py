"""Decides what exposure a camera should have, from how bright its frames are."""

from typing import Literal, NamedTuple

TARGET = 0.9
"""Where the bright parts belong, as a fraction of full scale."""
MOST_STEPS = 15


class Band(NamedTuple):
    low: float
    high: float
    looks: int = 0
    """How many looks in a row must fall outside, so that a passing bubble moves nothing."""

    def holds(self, level: float) -> bool:
        return self.low <= level <= self.high


SETTLED = Band(0.88, 0.92)
RESTING = Band(0.85, 0.95, looks=3)
COUNTING = Band(0.70, 0.98, looks=10)
"""Wide and slow, because each adjustment costs valid time."""


class ExposureRule:
    """Steps by the ratio of target to level, which a linear sensor meets in one step.

    Both are taken above `black`, the level in the dark. A further offset makes a step fall short,
    never long, so the level nears the target from one side. Only a saturated frame, which hides
    how bright it is, can lead past the target.
    """

    def __init__(self, exposure: float, shortest: float, longest: float, black: float = 0) -> None:
        self._black = black
        self._limits = shortest, longest
        self.exposure = self._limited(exposure)
        """What the camera should be set to, in the unit of the limits."""
        self.state: Literal["tuning", "holding", "out of reach"] = "tuning"
        self._steps = self._strays = 0

    def look(self, level: float, saturated: float, *, counting: bool = False) -> bool:
        """Judges a frame that was taken with `exposure`, and says whether that has changed.

        `level` is that of the bright parts, and `saturated` the share of pixels at full scale.
        """
        wanted = self._limited(self.exposure * _factor(level, saturated, self._black))
        if self.state != "tuning":
            band = COUNTING if counting else RESTING
            self._strays = 0 if band.holds(level) else self._strays + 1
            if RESTING.holds(level):
                self.state = "holding"
            if self._strays < band.looks:
                return False
        if SETTLED.holds(level) or wanted == self.exposure or self._steps == MOST_STEPS:
            self.state = "holding" if RESTING.holds(level) else "out of reach"
            self._steps = self._strays = 0
            return False
        self.state, self.exposure = "tuning", wanted
        self._steps += 1
        return True

    def _limited(self, exposure: float) -> float:
        return min(max(exposure, self._limits[0]), self._limits[1])


def _factor(level: float, saturated: float, black: float) -> float:
    light, target = ((value - black) / (1 - black) for value in (level, TARGET))
    target = max(target, 0.01)
    if level >= 0.99:
        return target / (1 + 4 * saturated**2)
    # The few counts of a dim frame are coarse, so long steps are capped and fall a little short.
    return (target / max(light, target / 30)) ** 0.97
