"""One `rig` for several threads, each with a trio loop and a connection of its own.

Code that blocks then holds up only its own thread: the foreground, or one background job.
"""

import threading
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import trio

from ...control.protocols import Awaits
from ...devices import StrettoError, ungrouped
from ..link import Client
from ..private import PrivateRig
from .awaiting import awaiting_anywhere


class ThreadsAwaits(Awaits, threading.local):
    """Notices a missing `await` in imported code, which the shell does not rewrite."""

    def stream(self, name: str, start: Callable[..., Any], *args: Any) -> Any:
        return _opened_later(start, args)  # perhaps by a background job, in another thread


@asynccontextmanager
async def _opened_later(start: Callable[..., Any], args: tuple[Any, ...]) -> AsyncGenerator[Any]:
    async with start(*args) as items:
        yield items


class Loops:
    """A link that sends each call through the connection of the thread that makes it."""

    def __init__(self, process: PrivateRig) -> None:
        self._process = process
        self._here = threading.local()

    @property
    def client(self) -> Client:
        return self._here.client

    @asynccontextmanager
    async def connected(self, **listeners: Any) -> AsyncGenerator[Client]:
        async with self._process.client(**listeners) as self._here.client:
            yield self.client

    def start(self, work: Callable[[], Awaitable[None]], then: Callable[[], object]) -> None:
        """Runs `work` in a new thread. `then` comes however that ends, as when the rig is gone."""

        @awaiting_anywhere
        async def connected() -> None:
            async with self.connected():
                await work()

        def run() -> None:
            try:
                with suppress(StrettoError, OSError), ungrouped():
                    trio.run(connected)
            finally:
                then()

        threading.Thread(target=run, daemon=True).start()

    async def call(self, *call: Any) -> Any:
        return await self.client.call(*call)

    def stream(self, *call: Any) -> Any:
        return self.client.stream(*call)

    def job(self, *job: Any) -> Any:
        return self.client.job(*job)
