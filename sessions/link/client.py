"""The protocol's end: sends calls to the rig's process and hands back what it answers."""

from collections import deque
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import asynccontextmanager
from itertools import count
from typing import Any, Self

import msgspec
import trio

from ...control.protocols import Ending
from ...devices import Description, InterlockError, StateError, StrettoError
from .channel import Channel
from .wire import to_error, to_value

PATIENCE = 15.0
"""Seconds to wait for the rig to confirm that a call is cancelled or a stream closed."""


class _Replies:
    """The answers to one request, in order."""

    def __init__(self) -> None:
        self.over = False
        """The rig has sent its last answer."""
        self.queue: deque[tuple[str, Any]] = deque()
        self.arrival = trio.lowlevel.ParkingLot()
        self.block: trio.CancelScope | None = None
        """The block of an open stream, which the stream's failure cancels."""

    async def take(self) -> tuple[str, Any]:
        while not self.queue:
            await self.arrival.park()
        kind, body = self.queue.popleft()
        if kind in ("error", "raise"):
            raise to_error(*body)
        return kind, body and to_value(*body)


class _Items:
    """What a protocol iterates. An item that misses a cancelled wait is kept for the next."""

    def __init__(self, channel: Channel, request: int, replies: _Replies) -> None:
        self._channel, self._request, self._replies = channel, request, replies

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        await trio.lowlevel.checkpoint()
        if self._replies.block is None:
            raise StateError("this stream is closed; loop over it inside its `async with` block")
        if not self._replies.queue:
            self._channel.send("next", self._request)
        try:
            kind, item = await self._replies.take()
        except trio.Cancelled:
            self._channel.send("pause", self._request)
            raise
        if kind == "end":
            raise StopAsyncIteration
        return item


class Client:
    """Makes calls in the rig's process. Cancelling one here cancels it there."""

    def __init__(
        self, channel: Channel, on_halt: Callable[[Ending], None], on_warning: Callable[[str], None]
    ) -> None:
        self._channel = channel
        self._on_halt = on_halt
        self._on_warning = on_warning
        self._numbers = count()
        self._open: dict[int, _Replies] = {}

    def handle(self, kind: str, request: int, body: Any) -> None:
        if kind == "halt":
            self._on_halt(Ending(*body))
        elif kind == "warning":
            self._on_warning(body)
        elif replies := self._open.get(request):
            if kind == "error":
                self._channel.send("heard", request)
            if kind in ("result", "error"):
                replies.over = True
                del self._open[request]
                if replies.block:
                    replies.block.cancel()
            replies.queue.append((kind, body))
            replies.arrival.unpark_all()

    async def begin(self, protocol: dict[str, Any]) -> dict[str, Description]:
        """The first request: has the rig connected and the run started."""
        _, replies = self._request("begin", protocol)
        return msgspec.convert((await replies.take())[1], dict[str, Description])

    async def status(self) -> str | None:
        return (await self._request("status", None)[1].take())[1]

    def stop(self, ending: Ending) -> None:
        """Has the rig made safe. It works even if this process blocks straight afterwards."""
        self._channel.send("stop", 0, ending)

    async def call(
        self, device: str, member: str, verb: str, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        await trio.lowlevel.checkpoint_if_cancelled()
        request, replies = self._request("call", (device, member, verb, args, kwargs))
        try:
            return (await replies.take())[1]
        finally:
            if not replies.over:
                await self._end("cancel", request, replies)

    @asynccontextmanager
    async def stream(
        self, device: str, member: str, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> AsyncGenerator[_Items]:
        await trio.lowlevel.checkpoint_if_cancelled()
        request, replies = self._request("open", (device, member, args, kwargs))
        how, raised = "cancel", None
        try:
            await replies.take()
            how = "close"
            if not replies.over:
                with trio.CancelScope() as replies.block:
                    yield _Items(self._channel, request, replies)
        except Exception as error:
            if ExceptionGroup("", [error]).split(StrettoError)[1]:
                raise
            raised = error  # it may only follow from the stream's own, whose news is on its way
        finally:
            replies.block = None
            await self._end(how, request, replies)
        if replies.queue and replies.queue[-1][0] == "error":
            failure = to_error(*replies.queue.pop()[1])
            if raised is None or isinstance(failure, InterlockError):
                raise failure
        if raised:
            raise raised

    def _request(self, kind: str, body: object) -> tuple[int, _Replies]:
        request = next(self._numbers)
        self._channel.send(kind, request, body)
        replies = self._open[request] = _Replies()
        return request, replies

    async def _end(self, how: str, request: int, replies: _Replies) -> None:
        # Waiting means that the next call finds the device as this one left it.
        self._channel.send(how, request)
        with trio.move_on_after(PATIENCE, shield=True):
            while not replies.over:
                await replies.arrival.park()
