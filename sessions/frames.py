"""`rig.frames`: a look at what a camera sees, for a client."""

from collections.abc import Mapping
from math import inf
from typing import TYPE_CHECKING, Any

import trio

from ..devices import Camera, Device, DeviceError, Event, StrettoError, command
from .spelling import suggest

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ..acquisition.ring import Reader, Ring

PATIENCE = 10.0


class Frames(Device):
    """Copies of the cameras' frames."""

    family = "frames"

    def __init__(self, rings: Mapping[Camera, "Ring"]) -> None:
        super().__init__()
        self._rings = rings

    @command(passive=True, quiet=True, timeout=inf)
    async def latest(self, camera: str | None = None) -> "NDArray[Any]":
        """The next frame of a camera, by default the first. An idle one is run for that frame."""
        cameras = {device.name: device for device in self._rings}
        if (device := cameras.get(camera or next(iter(cameras)))) is None:
            raise StrettoError(f"there is no camera {camera!r}. {suggest(str(camera), cameras)}")
        starts: list[Event] = []
        idle = device.state.value == "idle"
        with (
            self._rings[device].reader("a look", latest=True) as reader,
            self.events.listening(starts.append, "command"),
        ):
            try:
                if idle:
                    await device.start()
                    if device.triggered_by == "software":
                        await device.trigger()
                return await _next(reader, device)
            finally:
                # Unless somebody else has meanwhile asked for it to run.
                if idle and sum(e.source == f"{device.name}.start" for e in starts) == 1:
                    with trio.CancelScope(shield=True):
                        await device.stop()


async def _next(reader: "Reader", camera: Camera) -> "NDArray[Any]":
    with trio.move_on_after(PATIENCE + camera.trigger_timeout):
        while True:
            running = camera.state.value == "acquiring"
            if lease := await trio.to_thread.run_sync(reader.take, None, 0.05):
                with lease:
                    return lease[-1].copy()
            if not running:
                break
    raise DeviceError(f"{camera.name} gave no frame; its state is {camera.state.value!r}")
