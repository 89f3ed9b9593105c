"""The simulated camera."""

import threading
from collections import deque
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from ..core.errors import DeviceError
from ..core.frames import FrameInfo, Slots
from ..core.parameters import Setting
from ..families.camera import Camera
from .bench import Attached
from .sensor import FULL_SCALE

Side = Annotated[int, msgspec.Meta(ge=16, le=8192)]
BACKLOG = 0.25
"""Seconds of frames that a starved thread makes up for. Past that, the camera just runs slower."""


class _Timing(NamedTuple):
    revision: int
    exposure: float
    period: float


class SimulatedCamera(Attached, Camera):
    """A 12-bit camera that applies new settings `lag` frames late.

    An exposure that is longer than the frame period slows it down.
    """

    def __init__(
        self,
        shape: tuple[Side, Side] = (167, 706),
        frame_rate: str = "100 Hz",
        exposure: str = "1 ms",
        lag: Annotated[int, msgspec.Meta(ge=0, le=100)] = 3,
        pixel_size: tuple[str, str] = ("0.4 um", "0.4 um"),
    ) -> None:
        super().__init__()
        self.shape, self.dtype, self.full_scale = shape, np.dtype(np.uint16), FULL_SCALE
        self._measure_pixels(pixel_size)
        self.exposure = Setting(write=self._set_exposure, unit="ms", limits=(0.01, 200))
        self.frame_rate = Setting(write=self._set_frame_rate, unit="Hz", limits=(1, 100_000))
        self.exposure.value = self.exposure.check(exposure)
        self.frame_rate.value = self.frame_rate.check(frame_rate)
        self._asked = _Timing(0, self.exposure.value / 1000, 1 / self.frame_rate.value)
        self._coming: deque[tuple[int, _Timing]] = deque()
        self._lag = lag
        self._number = 0

    async def connect(self) -> None:
        self._view = self.model.view(self.shape, self.pixel_size or (1, 1))
        self.model.views.append(self._view)

    async def _set_exposure(self, milliseconds: float) -> int:
        return await self._change(exposure=milliseconds / 1000)

    async def _set_frame_rate(self, hertz: float) -> int:
        return await self._change(period=1 / hertz)

    async def _change(self, **settings: float) -> int:
        await self.model.answer(self.name)
        if (timing := self._asked._replace(**settings)) != self._asked:
            self._asked = timing._replace(revision=timing.revision + 1)
            if self.state.value == "acquiring":
                self._coming.append((self._number + self._lag, self._asked))
        return self._asked.revision

    def _acquire(self, slots: Slots, stop: threading.Event) -> None:
        view, now, coming = self._view, self.events.now, self._coming
        coming.clear()
        timing, end, losing = self._asked, now(), 0
        view.skip_to(end)
        while True:
            while coming and coming[0][0] <= self._number:
                _, timing = coming.popleft()
            time = now()
            end = max(end + max(timing.period, timing.exposure), time - BACKLOG)
            if stop.wait(end - time) if end > time else stop.is_set():
                return
            fault = self.model.faults[self.name]
            if fault == "fails":
                raise DeviceError("the camera was disconnected (injected by the bench)")
            while view.losses:
                losing += view.losses.popleft()
            slot, pixels = slots.lend()
            view.expose(pixels, self._number, end - timing.exposure, end)
            if losing:
                losing -= 1
            elif fault != "hangs":
                slots.publish(slot, FrameInfo(self._number, end, timing.exposure, timing.revision))
            self._number += 1
