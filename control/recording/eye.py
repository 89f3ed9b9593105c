"""A camera's frames from now on, for work in the rig's process."""

from collections.abc import AsyncGenerator
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import trio

from ...acquisition import Batch
from ...devices import Camera, DeviceError, FrameInfo
from ..feedback import frame_period
from ..graphs.freshness import Freshness, Outlook

if TYPE_CHECKING:
    from ...acquisition.ring import Gap, Reader, Ring


class Look:
    """Every frame whose exposure began after it was opened."""

    def __init__(self, camera: Camera, reader: "Reader") -> None:
        self.gaps: list[Gap] = []
        """The frames that were lost just before the latest batch."""
        self._camera, self._reader = camera, reader
        self._outlook = Outlook.of(camera)
        self._is_fresh, self._begun = Freshness(self._outlook), False
        self.held = ExitStack()

    async def take(self, limit: int | None = None) -> Batch:
        """One frame or more, which stay in the ring until the next call."""
        with trio.move_on_after(self._outlook.patience):
            while True:
                self.held.close()
                if self._outlook.triggered:
                    await self._camera.trigger()
                lease = await trio.to_thread.run_sync(self._reader.take, limit, 0.05)
                if not lease:
                    continue
                self.held.enter_context(lease)
                if fresh := [n for n, info in enumerate(lease.infos) if self._is_fresh(info)]:
                    self.gaps, self._begun = lease.gaps if self._begun else [], True
                    return Batch(lease.memory, lease.slots, lease.infos).only(fresh)
        raise DeviceError(f"no frames come from {self._camera.name}")


class Eye:
    """Without a ring, as in a dry run, it is `blind`: its frames take time, and have no pixels."""

    def __init__(self, camera: Camera, ring: "Ring | None") -> None:
        self.camera, self._ring, self.blind = camera, ring, ring is None

    @property
    def period(self) -> float:
        """Seconds a frame, or 0 where that is not known."""
        return getattr(self.camera, "period", 0) if self.blind else frame_period(self.camera)

    @asynccontextmanager
    async def looking(self) -> AsyncGenerator[Look]:
        """Starts the camera, if it is idle."""
        assert self._ring
        quota = max(1, min(self._ring.unclaimed, self._ring.slots // 2))
        with self._ring.reader("recording", quota=quota) as reader:
            if self.camera.state.value != "acquiring":
                await self.camera.start()
            look = Look(self.camera, reader)
            with look.held:
                yield look

    async def frames(self, count: int) -> Batch:
        """Copies of the next frames."""
        if self.blind:
            await trio.sleep((count + 3) * self.period)
            return Batch(np.empty((count, 0, 0)), range(count), [FrameInfo(0)] * count)
        memory, infos = np.empty((count, *self.camera.shape), self.camera.dtype), list[FrameInfo]()
        async with self.looking() as look:
            while (done := len(infos)) < count:
                batch = await look.take(count - done)
                part = memory[done : done + len(batch)]
                copy = partial(np.take, batch.memory, batch.slots, 0, out=part, mode="clip")
                await trio.to_thread.run_sync(copy)
                infos += batch.infos
        return Batch(memory, range(count), infos)
