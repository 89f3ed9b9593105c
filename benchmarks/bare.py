"""How often a bare patch is flagged, on sound movies and where a part of the film is hidden.

python benchmarks/bare.py [FIRST_SEED [SEEDS [WORD ...]]]

Each line gives the rate over the true one and, at several counts, the share of draws from the
confirmed landings that are flagged. After a slash is the flag's rate over the true one. The last
lines need no movie: their landings are drawn from a density.
"""

import re
import sys
from functools import partial

import numpy as np
from movies import SHARED, backgrounds, gold, grains, mirrored, movie
from scoring import analyse
from stretto.acquisition import Spread, Tally, bare_patches
from stretto.devices.simulated import Artefacts, SimulatedMovie

SHAPE, FRAMES, LANDINGS = (167, 706), 600, 600
COUNTS, DRAWS = (30, 60, 120, 250, LANDINGS), 100
Y, X = np.indices(SHAPE)
DENSITIES = {
    "drawn, even": np.ones(SHAPE),
    "drawn, a slope of 3 to 1": 3 ** (X / SHAPE[1]),
    "drawn, a bare tenth": np.hypot(X - 450, Y - 83) > 61,
}


def simulated(seed, snr, landings=LANDINGS, **look):
    look = Artefacts(snr=snr, **look)
    return np.array(list(SimulatedMovie(FRAMES, landings=landings, artefacts=look, seed=seed)))


def synthetic(seed, snr, landings=LANDINGS, real=None, **options):
    return movie(*(real or gold(seed)), snr, seed, landings, FRAMES, knocks=(), **options)[0]


def bubble(make, seed, snr):
    """A darker quarter of the film, on which nothing lands."""
    frames, under = make(seed, snr), np.hypot((X - 450) / 1.7, Y - 83) < 74
    blank = make(seed, snr, 0)
    light = frames.mean((1, 2)) / blank.mean((1, 2))  # each has its own flicker
    frames[:, under] = 0.7 * light[:, None] * blank[:, under]
    return frames


def speckled(make, seed, snr, strength=0.01, frames_kept=100):
    """Over the right half."""
    frames, rng, kept = make(seed, snr), np.random.default_rng(seed), np.exp(-1 / frames_kept)
    pool, half = grains(rng, (1000, 1000), 2.5), frames[:, :, SHAPE[1] // 2 :]
    rows, columns = half.shape[1:]
    speckle = pool[:rows, :columns]
    for frame in half:
        y, x = rng.integers(600, size=2)
        speckle = kept * speckle + (1 - kept**2) ** 0.5 * pool[y : y + rows, x : x + columns]
        frame[:] = np.clip(frame * (1 + strength * speckle) + 0.5, 0, 4095)
    return frames


def cases():
    for make in simulated, synthetic:
        name = make.__name__
        yield f"{name}, still bubble", partial(bubble, make, snr=(2, 2))
        for snr in (0.6, 0.6), (2, 2), (0.5, 5):
            yield f"{name}, speckled half, SNR {snr}", partial(speckled, make, snr=snr)
        for snr in (0.35, 0.35), (2, 2):
            yield f"{name}, sound, SNR {snr}", partial(make, snr=snr)
    restless = {"stripes": 0.01, "fringes": 0.005, "speckle": 0.01, "defocus": 0.5}
    yield "simulated, sound, restless", partial(simulated, snr=(1, 6), **restless)
    yield "simulated, sound, passing bubble", partial(simulated, snr=(2, 2), bubbles=(300,))
    yield "synthetic, sound, restless", partial(synthetic, snr=(1, 6), lobed=True, restless=True)
    for name, (image, *rest) in backgrounds().items() if SHARED.is_dir() else ():
        yield f"real {name}, sound", partial(synthetic, snr=(0.5, 5), real=(mirrored(image), *rest))


def factor(places, tally):
    """By which the flag says that the rate is higher, or NaN if there is none."""
    spread = Spread(SHAPE, (), {})
    spread.add(*places.T)
    flags = bare_patches([(spread, tally)])
    return float(re.findall(r"([\d.]+) times", flags[0])[0]) if flags else np.nan


def drawn(density, count, rng):
    chances = (density / density.sum()).ravel()
    pixels = rng.choice(X.size, (10 * DRAWS, count), p=chances)
    return np.stack([X.flat[pixels], Y.flat[pixels]], axis=-1)


def main(first="0", seeds="3", *words):
    print(f"{'':42}rate", *(f"{count:>11}" for count in COUNTS))
    for name, make in cases():
        if words and not any(word in name for word in words):
            continue
        rates, flagged = [], []
        for seed in range(int(first), int(first) + int(seeds)):
            found, rng = analyse(make(seed)), np.random.default_rng(seed)
            places = [(a.x, a.y) for f in found for a in f.landings if a.state == "confirmed"]
            rates.append(len(places) / LANDINGS)
            draws = [rng.permutation(places) for _ in range(DRAWS)]
            flagged += [[rates[-1] * factor(d[:n], found[-1].tally) for n in COUNTS] for d in draws]
        cells = (
            f"{np.mean(own > 0):6.2f}" + (f"/{np.nanmean(own):.2f}" if any(own > 0) else " " * 5)
            for own in np.transpose(flagged)
        )
        print(f"{name:42}{np.mean(rates):.2f}", *cells, flush=True)
    rng, whole = np.random.default_rng(int(first)), Tally(valid_area_px=X.size)
    for name, density in DENSITIES.items():
        flagged = ([factor(d, whole) > 0 for d in drawn(density, n, rng)] for n in COUNTS)
        print(f"{name:46}", *(f"{np.mean(own):7.3f}{'':4}" for own in flagged))


if __name__ == "__main__":
    main(*sys.argv[1:])
