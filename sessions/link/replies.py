"""What a client keeps of each request that is under way."""

from collections import deque
from collections.abc import Callable
from typing import Any, Self

import trio

from ...devices import (
    StateError,
    StrettoError,
)
from . import messages as m
from .wire import to_error, to_value

GONE = "The rig's process has ended."


class Replies:
    """The answers to one request, in order."""

    def __init__(self, request: int) -> None:
        self.request = request
        self.over = False
        """The rig has sent its last answer."""
        self.queue: deque[m.Reply] = deque()
        self.arrival = trio.lowlevel.ParkingLot()
        self.block: trio.CancelScope | None = None
        """The block of an open stream or job, which its failure cancels."""
        self.opening: m.OpenStream | None = None
        """That of a subscription to events, which is opened again after a loss of the link."""

    async def take(self) -> Any:
        while not self.queue:
            await self.arrival.park()
        reply = self.queue.popleft()
        if isinstance(reply, m.Item):
            return to_value(reply.record, reply.value)
        if isinstance(reply, m.Raise):
            if reply.message == GONE:
                await trio.lowlevel.checkpoint()  # whoever was told of that may cancel
            raise to_error(reply.classes, reply.message)
        if isinstance(reply, m.Exhausted):
            raise StopAsyncIteration
        return reply.job if isinstance(reply, m.Opened) else None

    def failure(self) -> StrettoError | None:
        if self.queue and isinstance(last := self.queue[-1], m.Failure):
            return to_error(last.classes, last.message)


class Items:
    """What a protocol iterates. An item that misses a cancelled wait is kept for the next."""

    def __init__(self, send: Callable[[m.ToRig], None], replies: Replies) -> None:
        self._send, self._replies = send, replies

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        await trio.lowlevel.checkpoint()
        replies = self._replies
        if replies.block is None:
            raise StateError("this stream is closed; loop over it inside its `async with` block")
        if not replies.queue:
            self._send(m.Steer(replies.request, "next"))
        try:
            return await replies.take()
        except trio.Cancelled:
            self._send(m.Steer(replies.request, "pause"))
            raise
