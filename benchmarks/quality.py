"""Detection quality with default settings, beside the OpenCV baseline where it is at hand.

python benchmarks/quality.py [FIRST_SEED [SEEDS [WORD ...]]]
"""

import sys

import numpy as np
from movies import KNOCKS, SHARED, backgrounds, mirrored, movie
from scoring import Score, detect, score
from stretto.devices.simulated import Artefacts, SimulatedMovie

HARD = {"elongation": 2, "lobes": 0.4, "rings": 0.2, "passers": 0.05}
RESTLESS = {"stripes": 0.01, "fringes": 0.005, "speckle": 0.01}


def simulated(landings, **artefacts):
    def make(seed):
        chosen = Artefacts(knocks=KNOCKS, jumps=(180, 400, 640), **artefacts)
        made = SimulatedMovie(1000, landings=landings, seed=seed, artefacts=chosen)
        return np.array(list(made)), [(p.frame, p.x, p.y) for p in made.truth]

    return make


def cases():
    """Names, the radius within which a landing matches, and a function of the seed."""
    for snr in (0.35, 0.5, 1, 2, 6):
        yield f"simulated, SNR {snr}", 4, simulated(100, snr=(snr, snr))
    yield "simulated blank", 4, simulated(0)
    for sigma in (1.2, 4.5):
        yield f"sigma {sigma}, SNR 1.5", 6, simulated(100, snr=(1.5, 1.5), sigma=(sigma, sigma))
    yield "1,500 landings, SNR 2", 4, simulated(1500, snr=(2, 2))
    yield "lobes, rings, passers-by, SNR 1-10", 6, simulated(100, snr=(1, 10), **HARD)
    yield (
        "those with stripes and speckle, SNR 1-6",
        6,
        simulated(100, snr=(1, 6), **HARD, **RESTLESS),
    )
    yield "blank with stripes, speckle, passers-by", 4, simulated(0, **HARD, **RESTLESS)
    for name, real in backgrounds().items() if SHARED.is_dir() else ():
        if name == "iscat":
            yield "real iscat, 100 on 128×127, SNR 1", 4, lambda seed, r=real: movie(*r, 1, seed)
        real = (mirrored(real[0]), *real[1:])
        for snr, count in (0.5, 100), (1, 100), (4, 100), (0, 0):
            label = f"real {name}, " + (f"SNR {snr}" if count else "blank")
            yield label, 4, lambda seed, r=real, s=snr, n=count: movie(*r, s, seed, n)


def show(scores):
    total = Score(*map(sum, zip(*scores, strict=True)))
    f1 = f"F1 {total.f1:.3f}" if total.hits + total.missed else ""
    return f"{f1:8} {total.false:5} false {total.missed:4} missed"


def main(first="0", seeds="3", *words):
    sys.path.append(str(SHARED / "peers"))
    peer = __import__("opencv_detector").detect if SHARED.is_dir() else None
    for name, radius, make in cases():
        if words and not any(word in name for word in words):
            continue
        ours, theirs = [], []
        for seed in range(int(first), int(first) + int(seeds)):
            frames, truth = make(seed)
            ours.append(score(detect(frames), truth, radius))
            if peer:
                # A status line or a pixel of 0 would blind it.
                theirs.append(score(peer(np.maximum(frames[:, :-1], 1)), truth, radius))
        print(f"{name:42}{show(ours)}", f" | OpenCV {show(theirs)}" if peer else "", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
