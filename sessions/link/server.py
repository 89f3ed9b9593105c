"""The rig's end: turns a client's messages into one job's calls."""

from collections.abc import Awaitable, Callable
from typing import Any

import trio

from ...control.protocols import Ending, Job
from ...devices import DeviceError, Event, Rack, StateError, StrettoError
from ..status import status
from .channel import Channel
from .wire import from_error, from_value

GRACE = 1.0
"""Seconds for which a protocol that was stopped can still read and stop, as it winds up."""
UNHEARD = 2.0
"""Seconds after which a failure that the protocol is too busy to take in ends the run."""


class _Demand:
    """Whether the protocol waits for a stream's next item. A device is asked only while it does."""

    def __init__(self) -> None:
        self.scope = trio.CancelScope()
        self._wish = "pause"
        self._change = trio.lowlevel.ParkingLot()

    def change(self, wish: str) -> None:
        self._wish = wish
        self._change.unpark_all()
        if wish != "next":
            self.scope.cancel()

    async def wait(self) -> bool:
        """True when an item is wanted, false when the stream is to be closed."""
        while self._wish == "pause":
            await self._change.park()
        wish, self._wish = self._wish, "pause"
        return wish == "next"


class Server:
    """Serves one protocol. Each call is a task, which the client or the job's end can cancel."""

    def __init__(self, channel: Channel, job: Job) -> None:
        self.protocol: dict[str, Any] = {}
        """What the client says of its protocol, once `begun`."""
        self.begun = trio.Event()
        self.winding_up = False
        """The protocol has taken in that the run is over, so it is not simply stuck."""
        self.left = trio.Event()
        self._channel = channel
        self._job = job
        self._serving: tuple[Rack, trio.Nursery] | None = None
        self._scopes: dict[int, trio.CancelScope] = {}
        self._demands: dict[int, _Demand] = {}

    def handle(self, kind: str, request: int, body: Any) -> None:
        if kind == "begin":
            self.protocol = body
            self.begun.set()
        elif kind == "stop":
            self._job.stop(Ending(*body))
        elif kind in ("winding up", "leave"):
            self.winding_up = True
            if kind == "leave":
                self.left.set()
        elif kind in ("cancel", "heard") and request in self._scopes:
            self._scopes[request].cancel()
        elif kind in ("next", "pause", "close") and request in self._demands:
            self._demands[request].change(kind)
        elif kind in ("call", "open", "status"):
            if self._serving is None:
                self._refuse(request)
            elif kind == "status":
                self._channel.send("result", request, from_value(status(self._serving[0])))
            else:
                self._scopes[request] = trio.CancelScope()
                work = self._job.call if kind == "call" else self._stream
                body = body if kind == "call" else [request, *body]
                self._serving[1].start_soon(self._answer, request, work, body, name=kind)

    async def serve(self, rack: Rack, descriptions: object) -> None:
        """Returns when the job has stopped and the protocol has wound up, or had its time."""
        with trio.CancelScope(shield=True), rack.events.listening(self._pass_on_warnings):
            async with trio.open_nursery() as nursery:
                self._serving = rack, nursery
                if not self._job.ending:
                    self._channel.send("result", 0, from_value(descriptions))
                await self._job.stopped.wait()
                self._channel.send("halt", 0, self._job.ending)
                with trio.move_on_after(GRACE):
                    await self.left.wait()
                self._serving = None
                nursery.cancel_scope.cancel()

    async def _answer(self, request: int, work: Callable[..., Awaitable[Any]], body: Any) -> None:
        try:
            with self._job.cancel_scope(self._scopes[request]):
                self._channel.send("result", request, from_value(await work(*body)))
                return
            self._refuse(request)
        except Exception as error:
            self._channel.send("error", request, from_error(error))
            if isinstance(error, DeviceError):
                # Or a protocol that blocks would keep the pump running after counting has failed.
                with trio.CancelScope() as self._scopes[request]:
                    await trio.sleep(UNHEARD)
                    self._job.stop(Ending.by(error))
        finally:
            del self._scopes[request]

    async def _stream(self, request: int, *call: Any) -> None:
        demand = self._demands[request] = _Demand()
        try:
            async with self._job.stream(*call) as items:
                iterator = aiter(items)
                self._channel.send("opened", request)
                while await demand.wait():
                    with trio.CancelScope() as demand.scope:
                        try:
                            self._channel.send("item", request, from_value(await anext(iterator)))
                        except StopAsyncIteration:
                            self._channel.send("end", request)
                        except StrettoError as error:
                            self._channel.send("raise", request, from_error(error))
        finally:
            del self._demands[request]

    def _refuse(self, request: int) -> None:
        outcome, reason = self._job.ending or ("", "")
        error = DeviceError(reason) if outcome == "failed" else StateError("the call was cancelled")
        self._channel.send("error", request, from_error(error))

    def _pass_on_warnings(self, event: Event) -> None:
        if event.kind == "warning":
            self._channel.send("warning", 0, f"{event.source}: {event.data.get('message')}")
