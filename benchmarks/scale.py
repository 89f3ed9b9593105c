"""Several devices beside each alone, and with --giant an image that is larger than memory.

python benchmarks/scale.py                       two halves of the CPU
python benchmarks/scale.py --devices H100,CPU
"""

import argparse
import time

import numpy as np
from stretto.acquisition import Batch
from stretto.processing import (
    Graph,
    correct,
    dilate,
    frames,
    gaussian,
    mean,
    median,
    sobel,
    temporal_median,
)
from stretto.processing.opencl import runtime, runtimes

ROUNDS = 4


def graphs(shape):
    rng = np.random.default_rng(0)
    dark, flat = (rng.random(shape, np.float32) * 20 + level for level in (90, 3000))
    even = correct(frames, dark, flat)
    return {
        "flat, blur, threshold, dilate": Graph(out=dilate(gaussian(even, 2) > 0.5)),
        "median, edges, mean": Graph(out=mean(sobel(median(frames, 5)))),
        "temporal median, blur, threshold": Graph(
            out=gaussian(temporal_median(frames, 9), 2) > 2000
        ),
    }


def share(devices, side, count, seconds):
    stack = np.random.default_rng(1).integers(100, 4000, (count, side, side), np.uint16)
    batches = [Batch(stack.copy(), range(count), ()) for _ in (*devices, devices)]
    print(f"\n{side}², {count} frames a batch; µs a frame on each device alone, and on all")
    for name, graph in graphs((side, side)).items():
        ways = [graph.start((side, side), np.uint16, each) for each in (*devices, devices)]
        first = []
        for running, batch in zip(ways, batches, strict=True):
            running.pin(batch.memory)  # As a ring's or a file's is.
            first.append(running.stacks(batch)["out"].copy())
            for _ in range(2):  # A GPU's results get locked memory once it is used again.
                running.stacks(batch)
        unlike = np.mean(~np.isclose(first[0], first[-1], rtol=1e-4))
        times, spent = [[] for _ in ways], [0.0] * len(ways)
        for _ in range(ROUNDS):  # In turns, so that other load falls on all alike.
            for n, (running, batch, taken) in enumerate(zip(ways, batches, times, strict=True)):
                spent[n] -= time.process_time()
                until = time.perf_counter() + seconds / ROUNDS
                while (began := time.perf_counter()) < until:
                    running.stacks(batch)
                    taken.append((time.perf_counter() - began) / count * 1e6)
                spent[n] += time.process_time()
        cost = spent[-1] / len(times[-1]) / (spent[0] / len(times[0]))
        *alone, both = map(min, times)
        *usual, both_usual = map(np.median, times)
        way = "tiles" if "tiles" in ways[-1].device else "frames"
        print(
            f"  {name:<34}{''.join(f'{each:9.1f}' for each in (*alone, both))}  by {way:<7}"
            f"{min(alone) / both:.2f}× the fastest (medians {min(usual) / both_usual:.2f}×); "
            f"{cost:.2f}× the first's CPU time; {unlike:.1e} of values differ"
        )
        for running in ways:
            running.close()


def giant(mebibytes):
    shape = 12392, 15852
    frame = np.random.default_rng(1).integers(100, 4000, shape, np.uint16)
    graph = next(iter(graphs(shape).values()))
    results = []
    for device in (runtime().within(mebibytes << 20), runtime()):
        with graph.start(shape, np.uint16, device) as running:
            times = []
            for _ in range(3):
                began = time.perf_counter()
                result = running.stacks(Batch(frame[None], [0], ()))["out"]
                times.append(time.perf_counter() - began)
            results.append(result)
            print(f"15852×12392 on {running.device}: {min(times):.2f} s")
    print(f"{np.count_nonzero(results[0] != results[1])} pixels differ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", default="CPU/2")
    parser.add_argument("--side", type=int, default=1024)
    parser.add_argument("--frames", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=1.0, help="for each figure")
    parser.add_argument("--giant", type=int, metavar="MIB", help="the device's memory")
    options = parser.parse_args()
    if options.giant:
        giant(options.giant)
    else:
        chosen = runtimes(options.devices)
        print("\n".join(each.name for each in chosen))
        share(chosen, options.side, options.frames, options.seconds)
