"""Times how soon the slice is ready after the last projection of a continuous scan.

The whole rig runs: a paced camera, the stage's readings, recording and previews. Only the frames
are made beforehand. The error is relative to the phantom's root mean square.
"""

import argparse
import tempfile
from collections import deque
from pathlib import Path

import numpy as np
import phantom
import trio
from stretto.devices.simulated import SimulatedBeamline
from stretto.processing.opencl import runtime
from stretto.sessions import open_rig

SHAPES = phantom.ellipses(7)
RIG = """
beamline = {{ driver = "__main__:Prepared" }}
shutter = {{ driver = "simulated-shutter" }}
rotation = {{ driver = "simulated-stage", moves = "rotation" }}
lateral = {{ driver = "simulated-stage", moves = "lateral" }}
tomography = {{ lateral = "lateral", clearance = "1 mm" }}

[camera]
driver = "simulated-camera"
shape = [{rows}, {size}]
frame_rate = "{rate} Hz"
pixel_size = ["1 mm", "1 mm"]
"""


class Prepared(SimulatedBeamline):
    """Each row of a frame is that of a table which lies nearest to the stage's angle."""

    def __init__(self) -> None:
        super().__init__(lateral="0 um")
        self.model.view, self.losses = self._view, deque()

    def _view(self, shape, pixel):
        size = shape[1]
        integrals = phantom.sinogram(SHAPES, size, np.linspace(0, 180, size + 1), rays=1)
        self._table = np.rint(4000 * np.exp(-integrals * 4 / size)).astype(np.uint16)
        return self

    def skip_to(self, time):
        pass

    def expose(self, out, frame, start, end):
        at = self.model.where((start + end) / 2)
        if self.model.energy.at(end) == self.model.energy.at(start):
            out[:] = 0
        else:
            row = round(at["rotation"] / 180 * (len(self._table) - 1))
            out[:] = 4000 if at["lateral"] else self._table[row]


async def main(size, rows, rate, scans):
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "rig.toml")).write_text(RIG.format(size=size, rows=rows, rate=rate))
        print(f"{size}² slices from frames of {size}×{rows} at {rate:g} Hz, on {runtime().name}")
        async with open_rig(file, out=Path(folder, "run")) as rig:
            for _ in range(scans):
                scan = await rig.tomography.scan(size)
                print(f"{1000 * scan.delay_s:6.1f} ms after the last of {scan}")
            found = await rig.tomography.slice() * size / 4
    truth = phantom.picture(SHAPES, size, rays=1)
    print(f"Error {np.linalg.norm(found - truth) / np.linalg.norm(truth):.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=2048, help="columns, and projections")
    parser.add_argument("--rows", type=int, default=64)
    parser.add_argument("--rate", type=float, default=700, help="frames a second")
    parser.add_argument("--scans", type=int, default=4)
    trio.run(main, *vars(parser.parse_args()).values())
