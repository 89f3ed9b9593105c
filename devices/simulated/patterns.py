"""The shapes that simulated images are made of."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .artefacts import Artefacts

Image = NDArray[np.floating[Any]]
Shape = tuple[int, int]
Region = tuple[slice, slice]


def around(shape: Shape, x: float, y: float, reach: float) -> tuple[Region, Image, Image]:
    """Returns the pixels within `reach` of a point, and their offsets from it in x and y."""
    rows, columns = (
        slice(*(min(max(math.ceil(edge), 0), size) for edge in (centre - reach, centre + reach)))
        for centre, size in zip((y, x), shape, strict=True)
    )
    dx = np.arange(columns.start, columns.stop, dtype=np.float32) - np.float32(x)
    dy = np.arange(rows.start, rows.stop, dtype=np.float32) - np.float32(y)
    return (rows, columns), dx[None, :], dy[:, None]


def mottle(rng: np.random.Generator, shape: Shape, grain: float) -> Image:
    """Returns a smooth random field with a standard deviation of 1 and grains of `grain` pixels."""
    field = blurred(rng.standard_normal(shape, np.float32), grain)
    return (field - field.mean()) / field.std()


def blurred(image: Image, sigma: float) -> Image:
    """Returns the image under a Gaussian blur that wraps round its edges."""
    spectrum = np.fft.rfft2(image)
    for frequency in (np.fft.fftfreq(len(image))[:, None], np.fft.rfftfreq(image.shape[1])):
        spectrum *= np.exp(-2 * (np.pi * sigma * frequency) ** 2)
    return np.fft.irfft2(spectrum, image.shape).astype(np.float32)


def illumination(rng: np.random.Generator, shape: Shape, unevenness: float) -> Image:
    """Returns a beam that is off centre and blotchy, from 1 down to 1 - `unevenness`."""
    x, y = rng.uniform(0.35, 0.65, 2) * shape[::-1]
    _, dx, dy = around(shape, x, y, max(shape))
    beam = np.exp(-4 * (dx / shape[1]) ** 2 - 2 * (dy / shape[0]) ** 2)
    beam += 0.04 * mottle(rng, shape, min(shape) / 10)
    return 1 - unevenness * (beam.max() - beam) / np.ptp(beam)


def waves(rng: np.random.Generator, shape: Shape, period: float) -> tuple[Image, Image]:
    """Returns the sine and cosine of straight waves that cover about a third of the field."""
    x, y = rng.uniform(0.2, 0.8, 2) * shape[::-1]
    _, dx, dy = around(shape, x, y, max(shape))
    angle = rng.uniform(-0.6, 0.6)
    phase = (dx * math.cos(angle) + dy * math.sin(angle)) * (math.tau / period)
    envelope = np.exp(-((5 * dx / shape[1]) ** 4))
    return envelope * np.sin(phase), envelope * np.cos(phase)


def spot(shape: Shape, x: float, y: float, sigma: float, look: Artefacts) -> tuple[Region, Image]:
    """Returns a particle's image, which is 1 at its centre. Lobes and rings lie along x."""
    length = sigma * look.elongation
    reach = 4 * length + (3 * length if look.lobes else 0) + (50 if look.rings else 0)
    region, dx, dy = around(shape, x, y, reach)

    def along(offset: float) -> Image:
        return np.exp(-0.5 * (dx / length - offset) ** 2)

    image = (along(0) + look.lobes * (along(3) - along(-3))) * np.exp(-0.5 * (dy / sigma) ** 2)
    if look.rings:
        radius = np.hypot(dx, dy)
        beyond = radius - 2 * length
        envelope = np.clip(beyond / sigma, 0, 1) * np.exp(-((beyond / 25) ** 2))
        side = np.clip(dx / (radius + 1e-6), 0, 1) ** 4
        image += look.rings * envelope * side * np.cos(beyond * (math.tau / (3 * sigma + 2)))
    return region, image


def shifted(image: Image, x: float, y: float) -> Image:
    """Returns the image moved by part of a pixel or more. Cubic, as linear would blur it."""
    for move in (x, y):
        whole, t = divmod(-move, 1)
        pad, size = int(abs(whole)) + 2, image.shape[1]
        padded = np.pad(image.T, ((pad, pad), (0, 0)), "edge")
        weights = (
            ((2 - t) * t - 1) * t / 2,
            ((3 * t - 5) * t * t + 2) / 2,
            ((4 - 3 * t) * t + 1) * t / 2,
            (t - 1) * t * t / 2,
        )
        image = np.zeros_like(padded[:size])
        for start, weight in enumerate(weights, pad + int(whole) - 1):
            image += weight * padded[start : start + size]
    return image
