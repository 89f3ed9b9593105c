"""A job: one protocol's calls, with the means to cancel them and to take them back."""

import contextvars
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any, Literal, NamedTuple

import trio

from ...devices import Call, Caller, Device, Event, Rack, StateError, StrettoError, caller

Outcome = Literal["completed", "failed", "interrupted"]


class Ending(NamedTuple):
    """How a job ended, and why."""

    outcome: Outcome
    message: str = ""

    @classmethod
    def by(cls, error: BaseException) -> "Ending":
        if isinstance(error, trio.Cancelled | KeyboardInterrupt):
            return cls("interrupted", "Cancelled.")
        return cls("failed", str(error) if isinstance(error, StrettoError) else repr(error))


class Job(Caller):
    """Makes calls for a protocol, wherever that runs. Once stopped, it can only read and stop."""

    def __init__(self, name: str = "protocol") -> None:
        super().__init__(name)
        self.ending: Ending | None = None
        self.stopped = trio.Event()
        self._scopes: set[trio.CancelScope] = set()
        self.undo: list[tuple[Device, str]] = []
        """The commands that take back what the job has done, oldest first."""
        self._devices: Mapping[str, Device] = {}
        self._offers: dict[tuple[str, str, str], Callable[..., Any]] = {}

    def stop(self, ending: Ending) -> None:
        """Cancels what is under way and starts the undo. The first reason stands."""
        if self.ending is None:
            self.ending = ending
            self.stopped.set()
            for scope in self._scopes:
                scope.cancel()

    @contextmanager
    def cancel_scope(self, scope: trio.CancelScope | None = None) -> Generator[trio.CancelScope]:
        """A scope that is cancelled if the job is stopped while it lasts."""
        with scope or trio.CancelScope() as scope:
            self._scopes.add(scope)
            try:
                yield scope
            finally:
                self._scopes.discard(scope)

    def will_need(self, device: Device, undo: str) -> None:
        if (device, undo) not in self.undo:
            self.undo.append((device, undo))

    async def call(
        self, device: str, member: str, verb: str, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        """Makes a "get", a "set" or a "command" in the job's name."""
        token = caller.set(self)
        try:
            return await self._offer(device, member, verb)(*args, **kwargs)
        finally:
            caller.reset(token)

    @asynccontextmanager
    async def stream(
        self, device: str, member: str, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> AsyncGenerator[AsyncIterable[Any]]:
        """Opens a device's stream in the job's name."""
        token = caller.set(self)
        try:
            async with self._offer(device, member, "stream")(*args, **kwargs) as items:
                yield items
        finally:
            caller.reset(token)

    @asynccontextmanager
    async def running_on(self, rack: Rack) -> AsyncGenerator[None]:
        """Gives the job the rack's devices. It ends with the block, or with a device's fault.

        The undo starts as soon as the job stops, without waiting for the block to wind up.
        """
        self._devices = rack.devices
        rack.gate.guards.append(self._refuse_once_stopped)
        try:
            with rack.events.listening(self._stop_at_fault):
                async with trio.open_nursery() as nursery:
                    contextvars.Context().run(nursery.start_soon, self._unwind, rack)
                    for device in rack.devices.values():
                        if device.fault:
                            self.stop(Ending("failed", f"{device.name}: {device.fault}"))
                    try:
                        yield
                    except BaseException as error:
                        self.stop(Ending.by(error))
                        raise
                    self.stop(Ending("completed"))
        finally:
            rack.gate.guards.remove(self._refuse_once_stopped)

    @trio.lowlevel.enable_ki_protection
    async def _unwind(self, rack: Rack) -> None:
        caller.set(Caller("undo"))
        with trio.CancelScope(shield=True):
            await self.stopped.wait()
            async with trio.open_nursery() as nursery:
                nursery.start_soon(rack.make_safe)
                latest_first = self.undo[::-1]
                for device, undo in sorted(latest_first, key=lambda undo: undo[0].safe_order):
                    if not device.by_hand:  # a person is asked once, by the safe state
                        await rack.take_back(device, undo)

    def _offer(self, device: str, member: str, verb: str) -> Callable[..., Any]:
        """Finds a call. Only what a device describes can be reached."""
        if (offer := self._offers.get((device, member, verb))) is None:
            found = self._devices.get(device)
            described = found.describe().members.get(member) if found else None
            verbs = {"reading": ["get"], "setting": ["get", "set"]}
            if described is None or verb not in verbs.get(described.kind, [described.kind]):
                raise StrettoError(f"{device}.{member} offers no {verb}")
            offer = getattr(found, member)
            offer = getattr(offer, verb) if described.kind in verbs else offer
            self._offers[device, member, verb] = offer
        return offer

    def _refuse_once_stopped(self, call: Call) -> None:
        if self.ending and call.caller is self and call.kind != "get":
            raise StateError(f"refused, because the run has ended. {self.ending.message}".rstrip())

    def _stop_at_fault(self, event: Event) -> None:
        if event.kind == "fault":
            self.stop(Ending("failed", f"{event.source}: {event.data['error']}"))
