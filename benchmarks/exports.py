"""Times the exports against a plain copy of the frames, and a report on a very large run.

python benchmarks/exports.py FOLDER [--megabytes 2000] [--size 1024] [--records 1000000]

FOLDER is on the disk to be measured. Every write includes the wait for the disk.
"""

import argparse
import os
import shutil
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from stretto.acquisition import Findings, Tally
from stretto.acquisition.exports import export
from stretto.acquisition.report import write_report
from stretto.acquisition.ring import Ring
from stretto.acquisition.runs import RunWriter, open_run
from stretto.acquisition.runs.tiff import StackWriter


def record(path, frames, size):
    """Straight to the files, as a live recorder would drop what the disk cannot take."""
    image = np.random.default_rng(0).integers(1000, 3000, (size, size), np.uint16)
    with Ring(image.shape, "uint16", 8) as ring, RunWriter(path) as run:
        tally = Tally(frames, 0, frames, frames / 100, size * size, size * size * 0.16)
        run.counting(ring, {"pixel_size": [0.4, 0.4]}, record=False).add(Findings(tally))
    stack = open_run(path).countings[0].stack
    with closing(StackWriter(stack)) as writer:
        while left := frames - writer.pages:
            writer.append([image] * min(left, writer.room))
    stack.sync()
    with closing(sqlite3.connect(path / "journal.sqlite")) as journal, journal:
        rows = ((n, n / 100, n) for n in range(frames))
        journal.executemany("INSERT INTO frames VALUES (1, ?, ?, 0.005, 0, '', 1, ?)", rows)


def crowd(path, records, frames, size):
    """Adds this many landings, and as many readings."""
    numbers = f"WITH n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < {records})"
    frame, place = f"i * {frames} / {records}", f"abs(random()) % {size * 100} / 100.0"
    with closing(sqlite3.connect(path / "journal.sqlite")) as journal, journal:
        journal.execute(
            f"{numbers} INSERT INTO landings (counting, id, state, frame, x, y, contrast, score, "
            "sigma, time_s, x_um, y_um, reason) "
            f"SELECT 1, i, 'confirmed', {frame}, {place}, {place}, "
            f"({place} + {place}) / {size * 50}, 9, 2, {frame} / 100.0, 1, 1, '' FROM n"
        )
        journal.execute(
            f"{numbers} INSERT INTO events SELECT i, i * {frames / 100 / records}, 'reading', "
            f"'bath.sensor' || (i % 4), json_object('value', 20 + i * 1e-5 + {place} / {size}, "
            "'unit', 'degC') FROM n"
        )


def copy(run, out):
    shutil.copytree(run / "frames", out)
    for file in out.iterdir():
        with file.open("r+b") as stream:
            os.fsync(stream)


def timed(write, run, out):
    began, cpu = time.perf_counter(), time.process_time()
    write(run, out)
    took, cpu = time.perf_counter() - began, time.process_time() - cpu
    size = sum(file.stat().st_size for file in (out, *out.rglob("*")) if file.is_file()) / 1e6
    print(f"{out.name:16}{size:9.1f} MB{took:7.2f} s{size / took:7.0f} MB/s{cpu:7.2f} s of CPU")
    shutil.rmtree(out) if out.is_dir() else out.unlink()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    for name, default in ("megabytes", 2000), ("size", 1024), ("records", 1_000_000):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    frames = options.megabytes * 10**6 // (2 * options.size**2)
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        folder = Path(name)
        record(run := folder / "run", frames, options.size)
        timed(copy, run, folder / "plain copy")
        for name in "frames.nxs", "frames.ome.tif", "frames.ome.zarr":
            timed(export, run, folder / name)
        if options.records:
            crowd(run, options.records, frames, options.size)
            timed(write_report, run, folder / "report.html")
            timed(lambda *args: export(*args, frames=False), run, folder / "tables.nxs")
            timed(lambda *args: export(*args, "csv"), run, folder / "csv")


if __name__ == "__main__":
    main()
