"""The beamline's sample: ellipsoids whose attenuations add up, and their projections."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .patterns import Image, Shape


class Ellipsoid(NamedTuple):
    """In µm. At an angle of 0, x is along the detector's rows, y the beam, and z its columns."""

    centre: tuple[float, float, float]
    radii: tuple[float, float, float]
    attenuation: float
    """Per mm, on top of whatever it lies in."""


SEED = (
    Ellipsoid((15, -10, 0), (235, 205, 290), 2.4),  # A shell, and the flesh within it.
    Ellipsoid((15, -10, 0), (212, 182, 267), -1.2),
    Ellipsoid((-70, 30, 10), (55, 85, 130), -1.2),  # A hollow.
    Ellipsoid((95, -60, -20), (50, 40, 90), 1.5),
    Ellipsoid((20, -130, 0), (22, 22, 22), 5),
    Ellipsoid((150, 30, 0), (14, 14, 14), 6),
    Ellipsoid((-20, 110, -140), (28, 28, 28), 7),
    Ellipsoid((-110, -60, 130), (30, 30, 30), 7),
    Ellipsoid((110, 50, 150), (24, 24, 24), 7),
)
GRAIN = Ellipsoid((60, 95, 0), (26, 26, 26), 6)
"""The part that can move, up and down."""
SWING = 100.0
"""µm by which it goes to either side."""


def parts(travelled: float) -> list[Ellipsoid]:
    """The sample, once its grain has come so many µm."""
    height = abs((travelled - SWING) % (4 * SWING) - 2 * SWING) - SWING
    return [*SEED, GRAIN._replace(centre=(*GRAIN.centre[:2], height))]


def pose(rotation: float, roll: float, pitch: float) -> NDArray[Any]:
    """Turns the sample's coordinates into the detector's, for angles in degrees."""

    def turn(degrees: float, first: int, second: int) -> NDArray[Any]:
        cos, sin, matrix = math.cos(a := math.radians(degrees)), math.sin(a), np.eye(3)
        matrix[np.ix_([first, second], [first, second])] = [[cos, -sin], [sin, cos]]
        return matrix

    return turn(roll, 2, 0) @ turn(pitch, 1, 2) @ turn(rotation, 0, 1)


def project(
    sample: list[Ellipsoid],
    turned: NDArray[Any],
    offset: float,
    shape: Shape,
    pixel: tuple[float, float],
) -> Image:
    """The line integrals, with the axis `offset` µm right of the detector's middle."""
    out = np.zeros(shape, np.float32)
    ys, xs = (
        (np.arange(count, dtype=np.float32) - (count - 1) / 2) * size
        for count, size in zip(shape, pixel[::-1], strict=True)
    )
    for centre, radii, attenuation in sample:
        # An ellipsoid's shadow is an ellipse, with the same second moments across the beam.
        (xx, xy), (_, yy) = ((across := turned[::2] * radii) @ across.T).tolist()
        x, y = (turned[::2] @ centre + (offset, 0)).tolist()
        wide, high = xx**0.5 + pixel[0], yy**0.5 + pixel[1]
        columns = slice(*xs.searchsorted([x - wide, x + wide]))
        rows = slice(*ys.searchsorted([y - high, y + high]))
        dx, dy, area = xs[columns] - x, ys[rows, None] - y, xx * yy - xy**2
        inside = 1 - (yy / area * dx**2 + xx / area * dy**2) + 2 * xy / area * dx * dy
        depth = 2 * math.prod(radii) / area**0.5
        # The square root of `inside`, averaged over what that spans within a pixel at the rim.
        span = min(pixel) / area**0.25
        upper, lower = np.maximum(inside + span, 0), np.maximum(inside - span, 0)
        root = (upper * np.sqrt(upper) - lower * np.sqrt(lower)) / (3 * span)
        out[rows, columns] += attenuation / 1000 * depth * root
    return out
