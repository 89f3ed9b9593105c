"""A phantom of ellipses, whose projections are known exactly."""

import numpy as np


def ellipses(seed=0, count=12):
    """Rows of value, x, y, two half axes and a tilt, in parts of the slice's radius."""
    rng = np.random.default_rng(seed)
    shell = [[1, 0.02, -0.01, 0.75, 0.9, 0.1], [-0.7, 0.02, -0.02, 0.7, 0.84, 0.1]]
    inner = rng.uniform([-0.1, -0.4, -0.4, 0.02, 0.02, 0], [0.3, 0.4, 0.4, 0.2, 0.2, 3], (count, 6))
    return np.vstack([shell, inner])


def sinogram(shapes, size, degrees, centre=None, width=None, rays=3):
    """Line integrals in pixels, each the mean of some `rays` across a column."""
    width, radius = width or size, size / 2
    centre = (width - 1) / 2 if centre is None else centre
    angles = np.radians(degrees)[:, None]
    total = np.zeros((len(angles), width))
    for part in (np.arange(rays) + 0.5) / rays - 0.5:
        places = (np.arange(width) + part - centre) / radius
        for value, x, y, a, b, tilt in shapes:
            reach = (a * np.cos(angles + tilt)) ** 2 + (b * np.sin(angles + tilt)) ** 2
            off = places - x * np.cos(angles) + y * np.sin(angles)
            total += 2 * value * a * b / reach * np.sqrt(np.maximum(reach - off**2, 0))
    return (total * radius / rays).astype(np.float32)


def picture(shapes, size, axis=None, rays=3):
    """Each pixel's mean value, with the axis at `axis` in rows and columns."""
    fine = ((np.arange(size * rays) + 0.5) / rays - 0.5 - (axis or size // 2)) / (size / 2)
    fine = fine.astype(np.float32)
    total = np.zeros((size * rays,) * 2, np.float32)
    for value, x, y, a, b, tilt in shapes.tolist():
        dx, dy, cos, sin = fine - x, fine[:, None] - y, float(np.cos(tilt)), float(np.sin(tilt))
        total[((dx * cos + dy * sin) / a) ** 2 + ((dy * cos - dx * sin) / b) ** 2 <= 1] += value
    return total.reshape(size, rays, size, rays).mean((1, 3))
