"""The time from a frame's arrival to a reaction's command.

python benchmarks/reaction.py [--size 1024x1024] [--rate 200] [--seconds 9] [--record]

A paced camera and a bell run in a rig's process of their own, as under `stretto run`. The clock
starts just before the camera publishes the deciding frame in the ring, and stops when the bell's
driver is entered. The deciding frame is the one with which a detector that is fed frame by frame
reports the landing, so any backlog counts, and the frames that the detector must wait for do not.
Every landing is a sample, the first included.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import trio
from stretto.devices import Camera, Device, FrameInfo, Setting, command

POOL = 48
SPACING = 8  # frames between landings
QUIET = 120  # frames without one, at each end


class Movie:
    """Noisy frames made beforehand, in a random order. A landing is added to all of them."""

    def __init__(self, shape, frames):
        rng = np.random.default_rng(1)
        self.pool = np.empty((POOL, *shape), np.uint16)
        for frame in self.pool:
            frame[:] = 2500 + 25 * rng.standard_normal(shape, np.float32)
        self.order = np.cumsum(rng.integers(1, POOL, frames)) % POOL
        grid = [(y, x) for y in range(24, shape[0] - 40, 24) for x in range(24, shape[1] - 40, 24)]
        numbers = range(QUIET + 3, frames - QUIET, SPACING)
        self.places = dict(zip(numbers, rng.permutation(grid), strict=False))
        line = np.exp(-0.5 * (np.arange(-8, 9) / 2.5) ** 2)
        self.spot = (75 * np.outer(line, line) + 0.5).astype(np.uint16)

    def fill(self, number, pixels):
        if number in self.places:
            y, x = self.places[number]
            self.pool[:, y : y + 17, x : x + 17] += self.spot
        np.copyto(pixels, self.pool[self.order[number]])


class PacedCamera(Camera):
    full_scale = 4095

    def __init__(self, shape: tuple[int, int], rate: float, frames: int) -> None:
        super().__init__()
        self.shape, self.dtype = shape, np.dtype(np.uint16)
        self.frame_rate = Setting(unit="Hz", value=rate)
        self._movie, self._frames, self._stamps = Movie(shape, frames), frames, []

    def _acquire(self, slots, stop):
        rate, start = self.frame_rate.value, time.perf_counter()
        for number in range(self._frames):
            if stop.wait(start + number / rate - time.perf_counter()):
                return
            slot, pixels = slots.lend()
            self._movie.fill(number, pixels)
            self._stamps.append(time.perf_counter())
            slots.publish(slot, FrameInfo(number, number / rate, 0.001))

    @command()
    async def stamps(self) -> list[float]:
        return self._stamps


class Bell(Device):
    guarded = False

    def __init__(self) -> None:
        super().__init__()
        self._stamps = []

    @command()
    async def ring(self) -> None:
        self._stamps.append(time.perf_counter())

    @command()
    async def stamps(self) -> list[float]:
        return self._stamps


def deciding_frames(shape, rate, frames):
    from stretto.acquisition import Batch
    from stretto.processing.landings import Detector, DetectorSettings

    movie, memory, deciding = Movie(shape, frames), np.empty((1, *shape), np.uint16), []
    with Detector(shape, np.uint16, DetectorSettings(full_scale=4095)) as detector:
        for number in range(frames):
            movie.fill(number, memory[0])
            found = detector.feed(Batch(memory, [0], [FrameInfo(number, number / rate, 0.001)]))
            deciding += [number for landing in found.landings if landing.state == "confirmed"]
    return deciding


async def measure(process, kind, record):
    from stretto.control.feedback import on

    async with process.connect("benchmark") as rig:

        async def handler(landing):
            await rig.bell.ring()

        async with on(rig, "landing", rig.bell.ring if kind == "command" else handler):
            tally = await rig.counter.count("1 h", record=record)
        return await rig.camera.stamps(), await rig.bell.stamps(), tally


def main():
    from stretto.processing.opencl import runtime
    from stretto.sessions.private import PrivateRig

    parser = argparse.ArgumentParser()
    parser.add_argument("--size", default="1024x1024")
    parser.add_argument("--rate", type=float, default=200, help="frames a second")
    parser.add_argument("--seconds", type=float, default=9, help="for each kind of handler")
    parser.add_argument("--record", action="store_true", help="also write every frame to disk")
    options = parser.parse_args()
    shape = [int(side) for side in options.size.split("x")[::-1]]
    frames = int(options.rate * options.seconds) + 2 * QUIET
    deciding = deciding_frames(tuple(shape), options.rate, frames)
    print(f"{runtime().name}, {options.size} at {options.rate:g} frames/s")
    for kind in ("command", "function"):
        with tempfile.TemporaryDirectory() as folder:
            rig = Path(folder, "rig.toml")
            Path(folder, "parts.py").write_text(Path(__file__).read_text("utf-8"), "utf-8")
            rig.write_text(
                f'[camera]\ndriver = "parts:PacedCamera"\nshape = {shape}\nrate = {options.rate}\n'
                f'frames = {frames}\n[bell]\ndriver = "parts:Bell"\n'
            )
            with PrivateRig(rig, Path(folder, "run")) as process:
                arrived, rung, tally = trio.run(measure, process, kind, options.record)
        if tally.lost or len(rung) != len(deciding):
            print(f"{kind}: {tally.lost} frames lost, {len(rung)} of {len(deciding)} commands sent")
            continue
        ms = 1000 * (np.array(rung) - np.array(arrived)[deciding])
        low, middle, high, worst = np.percentile(ms, [0, 50, 99, 100])
        print(
            f"{kind}: {len(ms)} landings, least {low:.2f} ms, median {middle:.2f} ms, "
            f"p99 {high:.2f} ms, most {worst:.2f} ms"
        )


if __name__ == "__main__":
    main()
