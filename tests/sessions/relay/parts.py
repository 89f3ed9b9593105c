"""What the tests' servers and clients both have installed."""

import os
import time
from pathlib import Path

import numpy as np
from stretto.devices import Camera, Device, FrameInfo, Reading, Setting, command
from stretto.processing import (
    Graph,
    frames,
    mean,
    numpy_stage,
    parameter,
    temporal_difference,
    temporal_mean,
)

HEAT = Path("heater.on")
SHAPE = 96, 128
NOISE = np.random.default_rng(1).integers(0, 4000, SHAPE, np.uint16)


def picture(number):
    return NOISE + np.uint16(number * number % 5000)


class Numbered(Camera):
    """Its pixels tell which frame they are. It drops every 50th, and ends after `count`."""

    shape, dtype = SHAPE, NOISE.dtype

    def __init__(self, count: int = 10**9, pause: float = 0.002):
        super().__init__()
        self._numbers, self._pause = iter(range(count)), pause

    def _acquire(self, slots, stop):
        for number in self._numbers:
            if number % 50 != 25:
                slot, pixels = slots.lend()
                pixels[...] = picture(number)
                slots.publish(slot, FrameInfo(number, number / 100, 0.001, 7))
            if stop.wait(self._pause):
                return


class Heater(Device):
    guarded = False

    def __init__(self):
        super().__init__()
        self.level = Setting(unit="W", value=0.0, limits=(0, 10))
        self.silent = Reading(unit="K", value=300.0)

    @command(undo="cool")
    async def heat(self, label="hot"):
        HEAT.touch()  # noqa: ASYNC240
        return label

    @command(stops=True)
    async def cool(self):
        await self.make_safe()

    async def make_safe(self):
        HEAT.unlink(missing_ok=True)  # noqa: ASYNC240


@numpy_stage(shape=SHAPE)
def laborious(image):
    time.sleep(float(os.environ.get("WEAKNESS", 0)))
    return image * 2.0


change = temporal_difference(frames, 2)
graph = Graph(
    early=mean(frames),
    late=mean(laborious(temporal_mean(change, 3))) * parameter("gain", 1),
    block=temporal_mean(change, 2, blocks=True),
)
