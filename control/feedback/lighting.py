"""Marks the frames that were exposed while a laser was off or changing."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import trio

from ...devices import Camera, Device, Event, Laser, Reading, Setting

if TYPE_CHECKING:
    from ...acquisition.ring import Ring

DARK = "laser off"
SWITCHES = ("on", "off", "state")
UNANSWERED = 10.0
"""Seconds after which a command that was neither done nor failed, as if cancelled, is over."""
MARGIN = 3
"""Frames that must follow a change, since a camera may stamp a frame's time as it arrives."""
POLL = 0.005


class Lighting:
    """The lasers of a rig, taken together."""

    def __init__(self, devices: Iterable[Device]) -> None:
        self._lasers = [device for device in devices if isinstance(device, Laser)]
        self._under_way: dict[Reading[Any], tuple[Any, float]] = {}

    @property
    def dark(self) -> bool:
        """Whether there are lasers, and none of them shines."""
        lit = [x.state.value == "on" and x.power.value != 0 for x in self._lasers]
        return bool(lit) and not any(lit)

    async def stamp(self, camera: Camera, ring: "Ring") -> None:
        """Keeps `ring.disturbance` up to date until cancelled.

        It is set before a command is sent, and cleared once the frames exposed meanwhile are out.
        """
        scope = trio.CancelScope()
        sources: dict[str, Reading[Any]] = {}
        for laser in self._lasers:
            settings = {n: p for n, p in laser.parameters().items() if isinstance(p, Setting)}
            for member, parameter in (settings | dict.fromkeys(SWITCHES, laser.state)).items():
                sources[f"{laser.name}.{member}"] = parameter

        def notice(event: Event) -> None:
            if event.kind == "reading" or (parameter := sources.get(event.source)) is None:
                return
            state = parameter.device.state
            if parameter is not state and state.value == "off" and not self._under_way:
                return
            if self._disturbs(event, parameter):
                switched = parameter is state or parameter.value == 0
                ring.disturbance = DARK if switched else f"change of {event.source}"
                scope.cancel()

        ring.disturbance = DARK if self.dark else ""
        with camera.events.listening(notice):
            while True:
                with trio.CancelScope() as scope:
                    await self._finish_commands()
                    if ring.disturbance and not self.dark:
                        await _let_frames_pass(camera, ring)
                    await trio.lowlevel.checkpoint_if_cancelled()
                    ring.disturbance = DARK if self.dark else ""
                    await trio.sleep_forever()

    def _disturbs(self, event: Event, parameter: Reading[Any]) -> bool:
        if event.kind in ("set", "command"):
            wanted = event.data["value"] if event.kind == "set" else event.source.rsplit(".")[-1]
            if wanted != parameter.value:
                self._under_way[parameter] = wanted, trio.current_time() + UNANSWERED
                return True
        elif event.kind == "failed":
            self._under_way.pop(parameter, None)
        return event.kind == "change"

    async def _finish_commands(self) -> None:
        while True:
            self._under_way = {
                parameter: (wanted, deadline)
                for parameter, (wanted, deadline) in self._under_way.items()
                if parameter.value != wanted and trio.current_time() < deadline
            }
            if not self._under_way:
                return
            await trio.sleep(POLL)


async def _let_frames_pass(camera: Camera, ring: "Ring") -> None:
    """Waits for frames whose exposure began after this call."""
    since, first = camera.events.now(), None
    with ring.reader("lighting", latest=True, quota=1) as reader:
        while camera.state.value == "acquiring":
            if lease := reader.take(timeout=0):
                with lease:
                    info = lease.infos[-1]
                if first is None and not info.time - info.exposure < since:  # unknown times pass
                    first = info.number
                if first is not None and info.number >= first + MARGIN:
                    return
            await trio.sleep(POLL)
