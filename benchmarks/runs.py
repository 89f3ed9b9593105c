"""Opening a long run and seeking in it. Each is to take under 200 ms.

python benchmarks/runs.py [--size 1000000]

The run has that many frames and as many confirmed landings, a tenth as many withdrawn ones, and 100
measurements. It is written straight in the documented format, as counting it would take hours.
"""

import argparse
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from stretto.acquisition.exports import list_runs
from stretto.acquisition.runs import RunWriter, open_run
from stretto.acquisition.runs.recovery import digest
from stretto.acquisition.runs.tiff import Stack, StackWriter

SHAPE = 8, 8
ROWS = """
CREATE TEMP TABLE n AS WITH RECURSIVE up (n) AS
    (SELECT 0 UNION ALL SELECT n + 1 FROM up WHERE n + 1 < {size}) SELECT n FROM up;
INSERT INTO countings VALUES (1, 'camera', '{{}}', 8, 8, 'uint16', {pages});
INSERT INTO tallies VALUES (1,
    '{{"frames": {size}, "valid_frames": {size}, "valid_area_px": 64, "confirmed": {size}}}',
    1);
INSERT INTO frames SELECT 1, n, n / 100.0, 0.005, 0, '', 1, n FROM n;
INSERT INTO landings SELECT 1, n, 'confirmed', n, n % 700 / 100.0, n % 699 / 100.0,
    0.02, 9.5, 2.5, n / 100.0, 1.5, 1.5, '', 0.1, 0.001, '' FROM n;
INSERT INTO landings SELECT counting, id + {size}, 'withdrawn', frame, x, y, contrast, score, sigma,
    time_s, x_um, y_um, 'vibration', position_error, contrast_error, region
    FROM landings WHERE id % 10 = 0;
INSERT INTO evidence SELECT 1, n, n, 1, zeroblob(4), zeroblob(4) FROM n;
INSERT INTO events SELECT n, n / 100.0, 'landing', 'counter', '{{}}' FROM n;
INSERT INTO intervals SELECT 1, n, n + 9, 'vibration' FROM n WHERE n % 1000 = 0;
INSERT INTO measurements SELECT n + 1, 'sample', 'sample', '{{}}', 'valid time' FROM n LIMIT 100;
INSERT INTO spans SELECT n + 1, 1, n * {part}, (n + 1) * {part} - 1, n, 50,
    {part}, {part} / 100.0, 64, '{{}}' FROM n LIMIT 100;
"""


def make(folder: Path, size: int) -> None:
    RunWriter(folder).close()
    writer = StackWriter(stack := Stack(folder, 1, SHAPE, np.dtype("u2")))
    while left := min(writer.room, size - writer.pages):
        writer.append([np.full(SHAPE, (writer.pages + n) % 65536, "u2") for n in range(left)])
    writer.close()
    with closing(sqlite3.connect(folder / "journal.sqlite")) as journal:
        journal.executescript(ROWS.format(size=size, part=size // 100, pages=stack.pages_per_file))
    digest(open_run(folder))  # as closing it would


def main(size: int) -> None:
    with tempfile.TemporaryDirectory() as parent:
        make(folder := Path(parent, "run"), size)
        n = size * 2 // 3
        cases = {
            "its outcome": lambda run: run.outcome == "completed",
            "its summary": lambda run: run.summary.confirmed == size,
            "its measurements": lambda run: run.measurements[-1].count == size // 100,
            "a frame": lambda run: run.frames[n][0, 0] == n % 65536,
            "a frame's time": lambda run: run.countings[0].at(n)[0].time == n / 100,
            "the landings of 1,000 frames": lambda run: len(run.landings_in(n, n + 999)) == 1000,
            "a landing's evidence": lambda run: run.evidence(n).first_frame == n,
            "its line in `stretto runs`": lambda _: list_runs(parent)[0].landings == size,
            "(every landing, which is no seek)": lambda run: len(run.landings) == size,
        }
        print(f"{f'Opening a run of {size:,}, and':40}{'best':>9}{'CPU':>9}")
        for name, case in cases.items():
            times = []
            for _ in range(1 if name.startswith("(") else 5):
                began = time.perf_counter(), time.process_time()
                assert case(open_run(folder)), name
                times.append(np.subtract((time.perf_counter(), time.process_time()), began))
            print(f"  {name:38}" + "".join(f"{t:6.0f} ms" for t in 1000 * np.min(times, 0)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=1_000_000)
    main(parser.parse_args().size)
