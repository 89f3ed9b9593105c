"""Somebody who has been admitted to a rig, and the check of each of their calls."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, Literal

import trio

from ...control.protocols import Job
from ...devices import AccessError, Device, Rack, StrettoError

if TYPE_CHECKING:
    from .device import Access

Role = Literal["watch", "control"]


class Party:
    """Its `job` does all its work."""

    def __init__(self, access: "Access", rack: Rack, job: Job, role: Role) -> None:
        self.job, self.name, self.role = job, job.name, role
        self.credential = ""
        self.address = ""
        """The server's, as this client has dialled it. Nothing for a local one."""
        self.holds = False
        self.relies = False
        """It has taken the lease and not given it up, so it may think that its work goes on."""
        self.unattended = False
        """Nobody sits at it, so all who may control can stop, pause and answer in its place."""
        self.revoked = False
        self.ousted = ""
        """How it lost the lease. It would go on as if all were still running, so it must ask."""
        self.work: set[trio.CancelScope] = set()
        """The calls and streams that end with its lease."""
        self.started: dict[Device, None] = {}
        """The devices that were at rest when it first acted on them."""
        self.closing: list[Callable[[], Awaitable[None]]] = []
        """Awaited once its work is undone, before anybody else can have the lease."""
        self._access, self._rack = access, rack

    def take(self) -> None:
        """Takes the lease, if that is free."""
        self.require("control")
        self._access.claim(self)

    async def wind_up(self) -> None:
        await self._access.wind_up(self)

    def require(self, needs: str) -> None:
        if self.revoked:
            raise AccessError(f"refused, because the access of {self.name} has been revoked")
        if needs != "watch" and self.role != "control":
            raise AccessError(f"refused, because {self.name} may only watch")
        if needs == "lease" and not self.holds:
            if self.ousted:
                raise AccessError(
                    f"refused, because {self.ousted}, and what {self.name} had started was made "
                    "safe. `await rig.access.take()` takes control again"
                )
            self._access.claim(self)

    def helps(self, device: str, member: str, rules: Any) -> bool:
        """Whether this stops, pauses or continues what an unattended holder is doing."""
        holder = self._access.holding
        may = rules.stops or (device, member) == ("protocol", "resume")
        return bool(may and rules.needs == "lease" and holder and holder.unattended)

    def check(self, device: str, member: str, verb: str) -> bool:
        """Raises AccessError, or says whether the call is one of those that need the lease."""
        offer: Any = self._rack.offer(device, member, verb)
        needs = "watch" if verb == "get" else "lease" if verb == "set" else offer.rules.needs
        if verb == "command" and self.helps(device, member, offer.rules):
            needs = "control"
        if needs != "watch":
            self._access.review(self.credential)
        try:
            self.require(needs)
        except StrettoError as error:
            raise self._rack.gate.refusal(self._rack.devices[device], member, error) from None
        return needs == "lease"

    def turn(self, device: str, member: str, verb: str) -> AbstractAsyncContextManager[object]:
        """A watcher's. An instrument's readings share one, as they do its cable."""
        return self._access.turns[device if verb == "get" else (device, member)]
