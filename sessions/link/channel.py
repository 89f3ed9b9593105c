"""A ZeroMQ socket under trio, between exactly two processes."""

from collections.abc import Callable
from typing import Any, Self, cast

import trio
import zmq

from .wire import decode, encode

# Plain numbers, because pyzmq's flags take a microsecond for each test.
_EVENTS, _POLLIN, _NOBLOCK = int(zmq.EVENTS), int(zmq.POLLIN), int(zmq.NOBLOCK)


class Channel:
    """Sending never waits, and nothing is dropped however long the other side is busy."""

    def __init__(self, address: str, *, bind: bool = False) -> None:
        self._context = zmq.Context()
        self._socket: zmq.Socket[bytes] = self._context.socket(zmq.DEALER)
        self._socket.sndhwm = self._socket.rcvhwm = 0
        self._socket.linger = 200
        self._socket.reconnect_ivl = 10
        (self._socket.bind if bind else self._socket.connect)(address)
        self._waiting = trio.CancelScope()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._context.destroy()

    def send(self, kind: str, request: int = 0, body: object = None) -> None:
        try:
            self._socket.send(encode((kind, request, body)), _NOBLOCK)
        except zmq.Again:
            return  # the other process is gone, which is noticed by other means
        if self._readable():  # the descriptor is edge-triggered, and sending took the edge
            self._waiting.cancel()

    async def listen(self, handle: Callable[[str, int, Any], None]) -> None:
        """Passes each message to `handle`, until cancelled."""
        descriptor = cast(int, self._socket.get(zmq.FD))
        while True:
            with trio.CancelScope() as self._waiting:
                while True:
                    while self._readable():
                        handle(*decode(self._socket.recv(_NOBLOCK)))
                    await trio.lowlevel.wait_readable(descriptor)

    def _readable(self) -> bool:
        return bool(cast(int, self._socket.get(_EVENTS)) & _POLLIN)
