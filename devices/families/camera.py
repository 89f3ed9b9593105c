"""Cameras: idle, acquiring, finished or at fault. The safe state is idle."""

import threading
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import trio

from ..core.device import Device, command
from ..core.errors import StateError
from ..core.frames import Slots
from ..core.parameters import Setting

if TYPE_CHECKING:
    from numpy import dtype


class Camera(Device, ABC):
    """A camera that fills slots from a thread of its own. Its frames are known once connected."""

    family = "camera"
    exposure: Setting
    frame_rate: Setting
    shape: tuple[int, int]
    """Rows and columns."""
    dtype: "dtype[Any]"
    full_scale: float | None = None
    """The counts of a saturated pixel, where known."""
    pixel_size: tuple[float, float] | None = None
    """Micrometres of the sample in x and y, where known."""
    slots: Slots | None = None
    """Where frames go. The session provides it."""

    def __init__(self) -> None:
        super().__init__("idle")
        self._wanted = trio.Event()
        self._stop = threading.Event()
        self._busy = trio.Lock()

    @abstractmethod
    def _acquire(self, slots: Slots, stop: threading.Event) -> None:
        """Publishes frames until `stop` is set, or there are no more. Their numbers only rise."""

    @command(states=["idle", "acquiring"])
    async def start(self) -> None:
        """Starts acquiring, unless it already is."""
        if self.slots is None:
            raise StateError("it has no ring to fill")
        if self._stop.is_set() or self.state.value == "idle":
            async with self._busy:  # the thread of the last start must have ended
                if self.state.value == "idle":
                    self._stop.clear()
                    self.enter("acquiring")
                    self._wanted.set()

    @command(stops=True)
    async def stop(self) -> None:
        """Stops acquiring."""
        await self.make_safe()

    async def make_safe(self) -> None:
        self._stop.set()
        async with self._busy:
            self._stop.set()  # again, in case a start held the lock
            if self.state.value == "acquiring":
                self.enter("idle")

    async def run(self) -> None:
        while True:
            await self._wanted.wait()
            async with self._busy:
                self._wanted = trio.Event()
                if self.slots is not None and not self._stop.is_set():
                    await trio.to_thread.run_sync(
                        self._acquire, self.slots, self._stop, abandon_on_cancel=True
                    )
                    self.enter("idle" if self._stop.is_set() else "finished")
