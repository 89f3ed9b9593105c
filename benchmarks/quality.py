"""Detection quality with default settings against its targets, and beside the OpenCV baseline.

python benchmarks/quality.py [FIRST_SEED [SEEDS [WORD ...]]]

Only the cases whose names hold one of the words are run. "simulated" movies come from the simulated
bench, and all others from movies.py. The long blanks and iSCAT take a few minutes each.
"""

import sys
from functools import partial

import numpy as np
from movies import KNOCKS, SHARED, backgrounds, film, gold, mirrored, movie
from scoring import Score, batches, detect, score
from stretto.devices.simulated import Artefacts, SimulatedMovie
from stretto.processing.landings import DetectorSettings, choose_averaging

LOBED = {"elongation": 2, "lobes": 0.4, "rings": 0.2, "passers": 0.05}
RESTLESS = {"stripes": 0.01, "fringes": 0.005, "speckle": 0.01}
HARD = {"lobed": True, "restless": True, "passers": 0.15}
BLANK_FRAMES, ISCAT_FRAMES = 50_000, 100_000


def simulated(landings, **artefacts):
    def make(seed):
        chosen = Artefacts(knocks=KNOCKS, jumps=(180, 400, 640), **artefacts)
        made = SimulatedMovie(1000, landings=landings, seed=seed, artefacts=chosen)
        return np.array(list(made)), [(p.frame, p.x, p.y) for p in made.truth]

    return make


def synthetic(snr, real=None, **options):
    return lambda seed: movie(*(real or gold(seed)), snr, seed, **options)


def cases():
    """Names, the least F1, the radius in which a landing matches, and a function of the seed."""
    for snr in (0.35, 0.5, 2, 6):
        target = 0.92 if snr < 0.5 else 0.99
        yield f"simulated, SNR {snr}", target, 4, simulated(100, snr=(snr, snr))
        yield f"synthetic, SNR {snr}", target, 4, synthetic(snr)
    name = "lobed, restless, SNR 1-6"
    yield f"simulated, {name}", 0.97, 6, simulated(100, snr=(1, 6), **LOBED, **RESTLESS)
    yield f"synthetic, {name}", 0.97, 6, synthetic((1, 6), **HARD)
    yield "simulated, 1,500 at SNR 2", 0.97, 4, simulated(1500, snr=(2, 2))
    yield "synthetic, 1,500 at SNR 2", 0.97, 4, synthetic(2, landings=1500)
    for sigma in (1.2, 4.5):
        name = f"sigma {sigma}, SNR 1.5"
        yield f"simulated, {name}", 0.99, 6, simulated(100, snr=(1.5, 1.5), sigma=(sigma, sigma))
        yield f"synthetic, {name}", 0.99, 6, synthetic(1.5, sigma=sigma)
    yield "simulated, dark, SNR 1.5", 0.99, 4, simulated(100, snr=(1.5, 1.5), polarity="dark")
    yield "synthetic, dark, SNR 1.5", 0.99, 4, synthetic(1.5, sign=-1)
    for name, real in backgrounds().items() if SHARED.is_dir() else ():
        for snr in (0.5, 1.5):
            yield f"real {name}, SNR {snr}", 0.99, 4, synthetic(snr, (mirrored(real[0]), *real[1:]))


def blanks(seed):
    """Each with every artefact that its generator has."""
    starts = range(0, BLANK_FRAMES, 5000)
    upsets = {"knocks": (270, 1520, 3760), "jumps": (180, 2400, 4640), "bubbles": (900,)}
    upsets |= {"fronts": (2000,), "dry": (3000,)}
    planned = {kind: tuple(a + b for a in starts for b in at) for kind, at in upsets.items()}
    look = Artefacts(**LOBED, **RESTLESS, **planned, snr=(1, 10), filling=0.05, defocus=0.5)
    yield "simulated blank", [SimulatedMovie(BLANK_FRAMES, landings=0, artefacts=look, seed=seed)]
    seeds = range(100 * seed, 100 * seed + len(starts))
    yield "synthetic blank", (film(*gold(n), (1, 10), n, 0, 5000, **HARD)[0] for n in seeds)


def iscat(seed):
    """The score, and the averaging that was chosen."""
    background = backgrounds()["iscat"] if SHARED.is_dir() else gold(seed, (128, 128))
    make = partial(film, *background, 0.1, seed, 100, ISCAT_FRAMES, sign=-1, pace=10, knocks=())
    settings = DetectorSettings(polarity="dark")
    count = choose_averaging(lambda: batches(make()[0]), ISCAT_FRAMES, settings)
    frames, truth = make()
    return score(detect(frames, polarity="dark", averaging=count), truth, frames=200), count


def show(scores, target=None):
    total = Score(*map(sum, zip(*scores, strict=True)))
    verdict = f" ({'meets' if total.f1 >= target else 'MISSES'} {target})" if target else ""
    return f"F1 {total.f1:.3f}{verdict:14} {total.false:4} false {total.missed:4} missed"


def main(first="0", seeds="3", *words):
    sys.path.append(str(SHARED / "peers"))
    peer = __import__("opencv_detector").detect if SHARED.is_dir() else None
    seeds = range(int(first), int(first) + int(seeds))
    wanted = lambda name: not words or any(word in name for word in words)  # noqa: E731
    for name, target, radius, make in (case for case in cases() if wanted(case[0])):
        ours, theirs, polarity = [], [], "dark" if "dark" in name else "bright"
        for seed in seeds:
            frames, truth = make(seed)
            ours.append(score(detect(frames, polarity=polarity), truth, radius))
            if peer and polarity == "bright":
                # A status line or a pixel of 0 would blind it.
                theirs.append(score(peer(np.maximum(frames[:, :-1], 1)), truth, radius))
        beside = f" | OpenCV {show(theirs)}" if theirs else ""
        print(f"{name:38}{show(ours, target)}{beside}", flush=True)
    for name, films in (blank for blank in blanks(seeds[0]) if wanted(blank[0])):
        count, most = sum(len(detect(frames)) for frames in films), BLANK_FRAMES // 5000
        verdict = "meets" if count <= most else "MISSES"
        print(f"{name:38}{count} in {BLANK_FRAMES:,} frames ({verdict} {most})", flush=True)
    if wanted(name := "iSCAT, SNR 0.1"):
        scores, counts = zip(*map(iscat, seeds), strict=True)
        print(f"{name:38}{show(scores, 0.95)}, averaging {', '.join(map(str, counts))}")


if __name__ == "__main__":
    main(*sys.argv[1:])
