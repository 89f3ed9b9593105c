"""Where a stage was at any moment, from readings that were taken around it."""

# NumPy leaves the results of its linear algebra untyped.
# pyright: reportUnknownVariableType=false, reportUnknownArgumentType=false

import math
from bisect import bisect
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import trio

from ...devices import FrameInfo, Reading

EVERY = 0.005
"""Seconds between readings."""
_NEIGHBOURS = 3


class Sample(NamedTuple):
    time: float
    slack: float
    """Seconds by which the time may be wrong: half of what the answer took."""
    value: float


class Place(NamedTuple):
    value: float
    doubt: float
    """How far a straight line between the two nearest readings is from that."""


def place_at(samples: Sequence[Sample], time: float) -> Place:
    """A parabola through the nearest readings, as a stage moves at a steady speed or gains it."""
    after = bisect(samples, (time,))
    near: Any = np.array(samples[max(after - _NEIGHBOURS, 0) : after + _NEIGHBOURS]).T
    times, slacks, values = near[0], near[1], near[2]
    straight = float(np.interp(time, times, values))
    if len(times) < 4 or not np.ptp(values):
        return Place(straight, 0)
    weights, off = 1 / (slacks + EVERY / 10), (times - time) / np.ptp(times)
    fitted = np.linalg.lstsq(np.vander(off, 3) * weights[:, None], values * weights)[0][2]
    curved = float(np.clip(fitted, values.min(), values.max()))
    return Place(curved, abs(curved - straight))


class Track:
    """Reads a parameter for as long as `follow` runs. The readings are not journalled."""

    def __init__(self, parameter: Reading) -> None:
        self._parameter, self._now = parameter, parameter.device.events.now
        self._samples: list[Sample] = []
        self._news = trio.lowlevel.ParkingLot()

    async def follow(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        await self._read()
        task_status.started()
        while True:
            await trio.sleep(EVERY)
            await self._read()

    async def places(self, infos: Sequence[FrameInfo]) -> list[Place]:
        """In the middle of each exposure, by the frames' own times, however late they have come."""
        times = [
            info.time - (0 if math.isnan(info.exposure) else info.exposure / 2) for info in infos
        ]
        last = min(times[-1], self._now())  # a played file's times are not the session's
        while self._samples[-1].time < last:
            await self._news.park()
        del self._samples[: max(bisect(self._samples, (times[0],)) - _NEIGHBOURS, 0)]
        samples = self._samples.copy()
        return await trio.to_thread.run_sync(lambda: [place_at(samples, time) for time in times])

    async def _read(self) -> None:
        asked, value, answered = self._now(), await self._parameter.sample(), self._now()
        self._samples.append(Sample((asked + answered) / 2, (answered - asked) / 2, value))
        self._news.unpark_all()
