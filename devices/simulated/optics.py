"""What the stages do to the image: focus, and the angle on the film's resonance curve."""

import math
from typing import Literal, NamedTuple

Axis = Literal["focus", "angle"]

DEPTH = 4.0
"""Micrometres of defocus that blur the image by one pixel, as a Gaussian's sigma."""
WIDTH = 1.5
"""Degrees from the bottom of the resonance dip to half its depth."""
FLOOR = 0.05
"""The share of the light that the film still reflects at the bottom of the dip."""
FLANK = 1.0
"""Degrees below the dip at which brightness and contrast have their nominal values."""


class Travel(NamedTuple):
    """A stage's latest move, at a steady speed. Its carriage trails a falling motor by `play`."""

    since: float
    start: float
    end: float
    speed: float
    play: float
    carriage_at_start: float

    def motor(self, time: float) -> float:
        way, gone = self.end - self.start, self.speed * max(time - self.since, 0)
        return self.end if gone >= abs(way) else self.start + math.copysign(gone, way)

    def carriage(self, time: float) -> float:
        motor = self.motor(time)
        return min(max(self.carriage_at_start, motor), motor + self.play)

    def on_to(self, time: float, end: float, speed: float) -> "Travel":
        return Travel(time, self.motor(time), end, speed, self.play, self.carriage(time))


def brightness(below: float) -> float:
    """The reflected light at so many degrees below the dip, relative to that on the flank."""
    return _reflectance(below / WIDTH) / _reflectance(FLANK / WIDTH)


def contrast(below: float) -> float:
    """A particle shifts the dip, so it shows with the curve's slope: beyond the dip, reversed."""
    return _relative_slope(below / WIDTH) / _relative_slope(FLANK / WIDTH)


def _reflectance(x: float) -> float:
    return (x * x + FLOOR) / (x * x + 1)


def _relative_slope(x: float) -> float:
    return x / (x * x + FLOOR) - x / (x * x + 1)
