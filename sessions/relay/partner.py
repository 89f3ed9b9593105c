"""`rig.partner`: what a served rig does for another rig, and for a graph that is offloaded."""

from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import asynccontextmanager
from math import inf
from typing import TYPE_CHECKING, Any

import trio

from ...devices import (
    Camera,
    Device,
    DeviceError,
    Setting,
    Stage,
    StrettoError,
    Valve,
    command,
    stream,
)
from .outpost import Outpost, Told
from .parcels import Pass

if TYPE_CHECKING:
    from ...processing import Graph
    from ..core.session import Session

LONGEST = 1 << 28
"""Bytes in one part of an offloaded graph's message."""
CAMERA_FACTS = "full_scale", "black_level", "pixel_size", "triggered_by", "trigger_timeout"


class Partner(Device):
    """Lends this rig's devices to another, and computes the last stages of others' graphs."""

    family = "partner"

    def __init__(self, session: "Session") -> None:
        super().__init__()
        self._session = session
        self._outpost = Outpost(session, "offloaded graphs", offset=2, longest=LONGEST, most=8)
        self._installed: list[Graph] = []

    @command(passive=True, quiet=True, needs="watch")
    async def facts(self, device: str) -> dict[str, Any]:
        """What a stand-in for the device must know, besides its description."""
        found = self._device(device)
        members, offer = found.describe().members.items(), self._session.rack.offer
        rules = {n: vars(offer(device, n, m.kind))["rules"] for n, m in members if m.signature}
        parameters = found.parameters().items()
        facts: dict[str, Any] = {
            "identity": found.identity,
            "fault": found.fault,
            "safe": found.has_safe_state(),
            "values": {name: parameter.value for name, parameter in parameters},
            "at_rest": {n: p.at_rest for n, p in parameters if isinstance(p, Setting)},
            "limits": {n: p.limits for n, p in parameters if isinstance(p, Setting)},
            "rules": {n: {"undo": r.undo, "passive": r.passive} for n, r in rules.items()},
        }
        if isinstance(found, Camera):
            facts |= {name: getattr(found, name) for name in CAMERA_FACTS}
            facts |= {"shape": found.shape, "dtype": found.dtype.str}
        elif isinstance(found, Valve):
            facts["ports"] = found.ports
        elif isinstance(found, Stage):
            facts |= {"step": found._step, "tolerance": found._tolerance}  # pyright: ignore[reportPrivateUsage]
        return facts

    @command(passive=True, quiet=True, timeout=inf, needs="watch")
    async def sample(self, parameter: str) -> tuple[Any, float]:
        """A bare value and its age in seconds. It is for the other rig's journal."""
        reading = self._session.rack.parameter(str(parameter))
        return await reading.sample(), reading.age

    @command(passive=True, quiet=True, needs="watch")
    async def clock(self) -> float:
        """The time by which frames are stamped."""
        return self.events.now()

    @command(passive=True, timeout=30)
    async def prepare(self, camera: str) -> None:
        """Makes a camera's counts linear in the light."""
        if isinstance(device := self._device(camera), Camera):
            await device.prepare()

    @command(stops=True)
    async def secure(self, device: str) -> None:
        """Puts one device in its safe state."""
        if failure := await self._session.rack.secure(self._device(device)):
            raise DeviceError(failure)

    @stream(passive=True, needs="control")
    @asynccontextmanager
    async def offload(self) -> AsyncGenerator[AsyncIterable[Pass]]:
        """Yields the way to a worker for one graph."""

        def worker_class() -> Any:  # loading OpenCL would hold up the loop
            from .offloading.worker import Worker

            return Worker

        worker = (await trio.to_thread.run_sync(worker_class))(
            self._outpost.port(), self._installed
        )
        try:
            with self._outpost.admitting(worker.guest) as way:
                yield Told(way, trio.sleep_forever)
        finally:
            worker.close()

    async def connect(self) -> None:
        serving = self._session.serving
        if names := serving and serving.settings.get("graphs"):
            from .offloading.recipes import installed

            self._installed = await trio.to_thread.run_sync(list, map(installed, names))

    async def close(self) -> None:
        self._outpost.close()

    def _device(self, name: str) -> Device:
        device = self._session.rack.devices.get(str(name))
        if device is None or device.built_in:
            raise StrettoError(f"the rig has no instrument {name!r:.80}")
        return device
