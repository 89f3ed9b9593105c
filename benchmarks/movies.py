"""Test movies made of a real or a synthetic background, with spots and artefacts added to it.

This shares no image model with the simulated bench, so that each checks the other. The seed also
picks the shape of the spots and the strength and pace of each artefact.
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


def grains(rng, shape, size):
    field = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), size, mode="wrap")
    return field / field.std()


def gold(seed, shape=(167, 706)):
    """A synthetic background like those of `backgrounds`, with overexposed spots."""
    rng = np.random.default_rng(seed)
    y, x = np.ogrid[-1 : 1 : shape[0] * 1j, -1 : 1 : shape[1] * 1j]
    image = np.exp(-0.5 * x**2 - 0.3 * y**2 + 0.08 * grains(rng, shape, 12))
    image *= 1 + rng.uniform(0.02, 0.06) * grains(rng, shape, rng.uniform(1, 2))
    image *= 3700 / np.percentile(image, 99.5)
    for row, column in rng.integers(0, shape, (image.size // 20_000, 2)):
        image[row : row + 4, column : column + 5] = 6000
    return image, rng.uniform(0.007, 0.013) * image.mean(), np.uint16


def spot_shape(rng, lobed):
    """A function of offsets and a width that is 1 at the centre."""
    turn = rng.choice([0, np.pi / 2, np.pi]) + rng.normal(0, 0.15)
    length, bright, dark, apart, rings, period, fade = rng.uniform(
        (1.4, 0.3, 0.2, 2.2, 0.1, 6, 14), (2, 0.6, 0.5, 3.2, 0.2, 12, 28)
    )

    def shape(dx, dy, sigma):
        bell = lambda u, v: np.exp(-(u**2 + v**2) / (2 * sigma**2))  # noqa: E731
        if not lobed:
            return bell(dx, dy)
        u, v = dx * np.cos(turn) + dy * np.sin(turn), dy * np.cos(turn) - dx * np.sin(turn)
        lobes = bright * bell(u - apart * sigma, v / length)
        lobes -= dark * bell(u + apart * sigma, v / length)
        r = np.hypot(u, v) + 1e-6
        train = np.cos(2 * np.pi * r / period) * np.exp(-np.maximum(r - 3 * sigma, 0) / fade)
        train *= rings * np.maximum(u / r, 0) ** 2 * (1 - bell(r / 2, 0))
        return bell(u, v / length) + lobes + train

    return shape


def restlessness(rng, shape, noise, pace):
    """Yields relative changes: stripes and fringes whose phase walks, and speckle that decays."""
    y, x = np.mgrid[: shape[0], : shape[1]]
    fields = []
    for period, strength in (rng.uniform(20, 70), rng.uniform(0.5, 1.5)), (rng.uniform(4, 9), 0.5):
        angle, middle = rng.uniform(0, np.pi), rng.uniform(0, shape[1])
        phase = 2 * np.pi / period * (x * np.cos(angle) + y * np.sin(angle))
        part = noise * strength * np.exp(-(((x - middle) / (0.25 * shape[1])) ** 2))
        fields += [part * np.cos(phase), part * np.sin(phase)]
    size, strength = rng.uniform(1.5, 3.5), noise * rng.uniform(0.3, 0.8)
    fields = np.array([*fields, *(strength * grains(rng, shape, size) for _ in "ab")], np.float32)
    phases, speeds, jitter = np.zeros(2), rng.normal(0, 0.008, 2), rng.uniform(0.003, 0.02)
    kept = np.exp(-20 / rng.uniform(1000, 4000))
    while True:
        fields[4] = fields[5]
        fields[5] = kept * fields[4] + (1 - kept**2) ** 0.5 * strength * grains(rng, shape, size)
        for t in range(20 * pace):
            speeds += rng.normal(0, 0.0008 / pace**0.5, 2) - speeds / (200 * pace)
            phases += speeds / pace + rng.normal(0, jitter / pace**0.5, 2)
            mix = *np.ravel([np.cos(phases), np.sin(phases)], "F"), 1 - t / 20 / pace, t / 20 / pace
            yield np.einsum("i,ijk->jk", np.float32(mix), fields)


def film(
    background, noise, dtype, snr, seed, landings=100, frames=1000, sigma=2.5, *,
    lobed=False, restless=False, passers=0.0, sign=1, pace=1, knocks=KNOCKS,
):  # fmt: skip
    """Returns an iterator of frames, and each landing as (frame, x, y, contrast).

    `snr` is a number or a range. `pace` slows all artefacts, as a fast camera sees them.
    """
    rng = np.random.default_rng(seed)
    rows, columns = background.shape
    deviation = (noise * np.sqrt(np.maximum(background, 1) / background.mean())).astype(np.float32)
    top = 255 if dtype == np.uint8 else 4095 if background.mean() < 4095 else 65535
    knocks = {start + knock for start in range(0, frames, 1000) for knock in knocks}
    times = np.arange(100 * pace, frames - 100 * pace)
    times = times[~np.isin(times, [knock + n for knock in knocks for n in range(-50, 57)])]
    shape, tilt = spot_shape(rng, lobed), lobed * rng.uniform(-0.6, 0.6)

    def particle(frame):
        while True:
            x, y = rng.uniform(8, columns - 9), rng.uniform(8, rows - 9)
            if 0 < (level := background[round(y), round(x)]) < 0.9 * top:
                size = np.min(snr) * (np.max(snr) / max(np.min(snr), 1e-9)) ** rng.random()
                return int(frame), x, y, sign * size * deviation[round(y), round(x)] / level

    def draw(image, x, y, contrast):
        reach = 60 if lobed else int(4 * sigma + 1)
        down = np.arange(max(int(y) - reach, 0), min(int(y) + reach, rows))[:, None]
        along = np.arange(max(int(x) - reach, 0), min(int(x) + reach, columns))
        width = sigma * (1 + tilt * (x / columns - 0.5))
        image[down, along] *= 1 + contrast * shape(along - x, down - y, width)

    truth = sorted(particle(rng.choice(times)) for _ in range(landings))
    rises = {}
    for frame, x, y, contrast in truth:
        for n in range(rise := rng.integers(1, 4)):
            rises.setdefault(frame + n, []).append((x, y, (1 + contrast) ** (1 / rise) - 1))
    jumps = set(rng.choice(frames, 4 * max(frames // (1000 * pace), 1)))
    wander = restlessness(rng, background.shape, noise / background.mean(), pace)

    def expose():
        scene, light, rest, passing = background.astype(np.float32), 1.0, np.zeros(2), []
        shown = scene.copy()
        # A stretch of a pool is ten times as quick as fresh noise.
        pool = rng.standard_normal(scene.size + (1 << 23), np.float32)
        for t in range(frames):
            for x, y, contrast in rises.get(t, ()):
                draw(scene, x, y, contrast)
                draw(shown, x + rest[1], y + rest[0], contrast)
            if t - 6 in knocks:
                rest = 0.5 * rest + rng.normal(0, 0.15, 2)
            if (shaking := any(t - n in knocks for n in range(6))) or t - 6 in knocks:
                move = rest + shaking * rng.normal(0, 0.4, 2)
                shown = ndimage.shift(scene, move, order=1, mode="nearest")
            if t in jumps:
                light = rng.uniform(0.96, 1.04)
            image = shown * np.float32(light * (1 + 0.003 * rng.normal()))
            if restless:
                image *= 1 + next(wander)
            passing = [one for one in passing if one[0] > t]
            for _ in range(rng.poisson(passers)):
                stay = rng.integers(1, 16 if rng.random() < 0.3 else 6)
                passing.append((*particle(t + stay), rng.normal(0, 0.3)))
            for end, x, y, contrast, speed in passing:
                draw(image, x + speed * (t - end), y, contrast)
            image += deviation * pool[rng.integers(1 << 23) :][: image.size].reshape(image.shape)
            yield np.clip(image + 0.5, 0, top).astype(dtype)

    return expose(), truth


def movie(*arguments, **options):
    """`film`, with its frames as one array."""
    frames, truth = film(*arguments, **options)
    return np.array(list(frames)), truth
