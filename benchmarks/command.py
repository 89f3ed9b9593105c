"""`stretto detect` as a whole process: its time beside a script's, and its memory on long files.

python benchmarks/command.py
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tifffile
from movies import SHARED
from stretto.devices.simulated import Artefacts, SimulatedMovie

SCRIPT = (
    "import sys, numpy, tifffile; sys.path.append(sys.argv[1]); from opencv_detector import detect;"
    "numpy.savetxt('peer.csv', detect(tifffile.imread('movie.tif')))"
)


def measure(name, command, repeats):
    runs = []
    for _ in range(repeats + 1):  # The first fills the caches.
        start = time.perf_counter()
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        assert status == 0
        runs.append((time.perf_counter() - start, usage.ru_maxrss / 1024))
    seconds, memory = map(statistics.median, zip(*runs[1:], strict=True))
    print(f"{name:28}{seconds:6.2f} s {memory:6.0f} MiB", flush=True)


if __name__ == "__main__":
    detect = [Path(sys.executable).with_name("stretto"), "detect", "movie.tif", "--out", "a.csv"]
    look = Artefacts(status_line=False, dead_pixels=0)  # Those blind the script.
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for count in 1_000, 10_000, 50_000:
            movie = SimulatedMovie(count, landings=count // 10, artefacts=look)
            tifffile.imwrite(
                "movie.tif", iter(movie), shape=(count, *movie.shape), dtype="u2", bigtiff=True
            )
            measure(f"Stretto, {count:,} frames", detect, 5 if count == 1000 else 1)
            if count == 1000 and SHARED.is_dir():
                measure(
                    "OpenCV script, 1,000 frames",
                    [sys.executable, "-c", SCRIPT, SHARED / "peers"],
                    5,
                )
