"""Test movies made of a real background, with steps, noise, knocks and jumps added to it.

This shares no image model with the simulated bench, so that each checks the other.
"""

from pathlib import Path

import numpy as np
import tifffile
from scipy import ndimage

SHARED = Path(__file__).parents[2] / "shared"
KNOCKS = (270, 520, 760)


def backgrounds():
    """By name: an image, and the deviation of one frame's noise at its mean level."""
    read = lambda name: tifffile.imread(SHARED / "data/movies" / f"{name}.tif").astype(float)  # noqa: E731
    speckle, iscat = (
        read("laser_speckle_background").mean(0),
        read("iscat_blank_first_last")[0, :-1],
    )
    beads, stuck = read("brightfield_beads")[0], read("stuck_particles").mean(0)
    speckle *= 3900 / np.percentile(speckle, 99.8)
    return {
        "speckle": (speckle, 0.012 * speckle.mean(), np.uint16),
        "iscat": (iscat, 0.0011 * iscat.mean(), np.uint16),
        "beads": (beads, 1.5, np.uint8),
        "stuck": (stuck, 4.9, np.uint16),
    }


def mirrored(background, rows=167, columns=706):
    """The background cut or mirrored to the size of a usual frame."""
    return np.pad(background, ((0, rows), (0, columns)), "symmetric")[:rows, :columns]


def movie(background, noise, dtype, snr, seed, landings=100, frames=1000, sigma=2.5):
    """Returns the frames, and each landing as (frame, x, y, contrast)."""
    rng = np.random.default_rng(seed)
    rows, columns = background.shape
    deviation = noise * np.sqrt(np.maximum(background, 1) / background.mean())
    top = 255 if dtype == np.uint8 else 4095 if background.mean() < 4095 else 65535
    times = [t for t in range(100, frames - 100) if all(abs(t - k) > 50 for k in KNOCKS)]
    truth = []
    while len(truth) < landings:
        x, y = rng.uniform(8, columns - 9), rng.uniform(8, rows - 9)
        if 0 < (level := background[round(y), round(x)]) < 0.9 * top:
            truth.append(
                (int(rng.choice(times)), x, y, snr * deviation[round(y), round(x)] / level)
            )
    jumps = dict(zip(rng.choice(frames, 4), rng.uniform(0.95, 1.05, 4), strict=True))
    grid_y, grid_x = np.mgrid[:rows, :columns]
    scene, light, rest = background.astype(np.float32), 1.0, np.zeros(2)
    shown, out = scene, np.empty((frames, rows, columns), dtype)
    deviation = deviation.astype(np.float32)
    for t in range(frames):
        landed = [landing for landing in truth if landing[0] == t]
        for _, x, y, contrast in landed:
            scene *= 1 + contrast * np.exp(-((grid_x - x) ** 2 + (grid_y - y) ** 2) / 2 / sigma**2)
        shaking = any(0 <= t - knock < 6 for knock in KNOCKS)
        if t - 6 in KNOCKS:
            rest += rng.normal(0, 0.15, 2)
        if landed or shaking or t - 6 in KNOCKS:
            shown = ndimage.shift(
                scene, rest + shaking * rng.normal(0, 0.4, 2), order=1, mode="nearest"
            )
        light *= jumps.get(t, 1.0)
        image = shown * np.float32(light * (1 + 0.003 * rng.normal()))
        image += deviation * rng.standard_normal(image.shape, np.float32)
        out[t] = np.clip(image + 0.5, 0, top)
    return out, truth
