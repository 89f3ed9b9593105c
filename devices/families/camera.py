"""Cameras: idle, acquiring, finished or at fault. The safe state is idle."""

import math
import threading
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import trio

from ..core.device import Device, command
from ..core.errors import LimitError, StateError
from ..core.frames import Slots
from ..core.parameters import Setting
from ..core.units import magnitude

if TYPE_CHECKING:
    from numpy import dtype


class Camera(Device, ABC):
    """A camera that fills slots from a thread of its own. Its frames are known once connected."""

    family = "camera"
    states = ("idle", "acquiring", "finished")
    guarded = False
    exposure: Setting
    frame_rate: Setting
    shape: tuple[int, int]
    """Rows and columns."""
    dtype: "dtype[Any]"
    full_scale: float | None = None
    """The counts of a saturated pixel, where known."""
    black_level: float = 0.0
    """The counts of a pixel in the dark. Like `full_scale`, it is final only after `prepare`."""
    pixel_size: tuple[float, float] | None = None
    """Micrometres of the sample in x and y, where known."""
    triggered_by: Literal["", "software", "external"] = ""
    """Empty if it runs freely."""
    trigger_timeout: float = 0.0
    """Seconds that may pass between triggers."""
    loans: ClassVar[int] = 1
    """How many slots it must be able to borrow at once."""
    slots: Slots | None = None
    """Where frames go. The session provides it."""

    def __init__(self) -> None:
        super().__init__("idle")
        self._wanted = trio.Event()
        self._stop = threading.Event()
        self._busy = trio.Lock()

    def _measure_pixels(self, size: tuple[str, str] | None) -> None:
        """Takes `pixel_size` as a rig file gives it."""
        if size:
            self.pixel_size = magnitude(size[0], "um"), magnitude(size[1], "um")
            if min(self.pixel_size) <= 0:
                raise LimitError(f"pixel_size must be above zero, not {' by '.join(size)}")

    @abstractmethod
    def _acquire(self, slots: Slots, stop: threading.Event) -> None:
        """Publishes frames until `stop` is set, or there are no more. Their numbers only rise."""

    async def prepare(self) -> None:
        """Makes the counts linear in the light, as measuring needs. It may be repeated."""

    @command(states=["idle", "acquiring"], timeout=30)
    async def start(self) -> None:
        """Starts acquiring, unless it already is."""
        if self.slots is None:
            raise StateError("it has no ring to fill")
        stops = self.stops
        await self.prepare()
        if self.stops == stops and (self._stop.is_set() or self.state.value == "idle"):
            async with self._busy:  # the thread of the last start must have ended
                if self.state.value == "idle" and self.stops == stops:
                    self._stop.clear()
                    self.enter("acquiring")
                    self._wanted.set()

    @command(states=["acquiring"], timeout=math.inf)
    async def trigger(self) -> int:
        """Takes one frame, and returns its number once the readers have it."""
        if self.triggered_by != "software":
            raise StateError('it does not wait for that; it needs trigger = "software"')
        return await self._trigger()

    async def _trigger(self) -> int:
        raise NotImplementedError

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
