"""What the stages do to the image: focus, and the angle on the film's resonance curve."""

import math
from typing import Literal, NamedTuple

Axis = Literal["focus", "angle", "rotation", "roll", "pitch", "lateral"]

DEPTH = 4.0
"""Micrometres of defocus that blur the image by one pixel, as a Gaussian's sigma."""
WIDTH = 1.5
"""Degrees from the bottom of the resonance dip to half its depth."""
FLOOR = 0.05
"""The share of the light that the film still reflects at the bottom of the dip."""
FLANK = 1.0
"""Degrees below the dip at which brightness and contrast have their nominal values."""


class Travel(NamedTuple):
    """A stage's latest move. Its carriage trails a falling motor by `play`."""

    since: float
    start: float
    end: float
    speed: float
    play: float
    carriage_at_start: float
    acceleration: float = math.inf

    def motor(self, time: float) -> float:
        way, spent = abs(self.end - self.start), max(time - self.since, 0)
        if not way:
            return self.end
        top = min(self.speed, math.sqrt(way * self.acceleration))
        ramp = top / self.acceleration
        if (left := way / top + ramp - spent) <= 0:
            return self.end
        gone = top * (spent - ramp / 2)
        if spent < ramp:
            gone = top * spent**2 / (2 * ramp)
        elif left < ramp:
            gone = way - top * left**2 / (2 * ramp)
        return self.start + math.copysign(gone, self.end - self.start)

    def carriage(self, time: float) -> float:
        motor = self.motor(time)
        return min(max(self.carriage_at_start, motor), motor + self.play)

    def on_to(self, time: float, end: float, speed: float) -> "Travel":
        start, carriage = self.motor(time), self.carriage(time)
        return Travel(time, start, end, speed, self.play, carriage, self.acceleration)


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
