"""A camera's frames, worked into one view for as long as a browser asks for it."""

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import trio

from ...acquisition import StrettoError
from ...acquisition.ring import Lease, Reader, attach
from .pictures import Picture, Shot, Wish, develop
from .ratio import Ratio

if TYPE_CHECKING:
    from ...processing import Graph

_IDLE = 5.0
"""Seconds after the last request at which a feed lets go of the ring."""
_EAGER = 0.15
"""Seconds after an answer for which shots are made ahead of the next request."""
_GAP = 0.018
"""The least seconds between two shots."""
_QUOTA = 8
Lens = Callable[[Lease, bool], Shot | None]
"""Takes frames, and is told whether anybody waits for the result."""
Optics = Callable[[Reader, ExitStack], Lens]


def raw(reader: Reader, stack: ExitStack) -> Lens:
    return lambda lease, _: Shot(lease[-1].copy(), *lease.infos[-1][:2])


def ratio(reader: Reader, stack: ExitStack) -> Lens:
    averages, seen = Ratio(reader.shape), None

    def lens(lease: Lease, wanted: bool) -> Shot | None:
        nonlocal averages, seen
        for index, info in enumerate(lease.infos):
            if seen != (seen := (info.revision, info.disturbance)):  # else a ghost for seconds
                averages = Ratio(reader.shape)
            averages.add(lease[index])
        return Shot(averages.image(), *lease.infos[-1][:2]) if wanted else None

    return lens


def output(graph: "Graph", name: str, parameters: Callable[[], Mapping[str, float]]) -> Optics:
    """A second copy of the rig's graph, which costs the rig's process nothing."""

    def optics(reader: Reader, stack: ExitStack) -> Lens:
        running = stack.enter_context(graph.start(reader.shape, reader.dtype))

        def lens(lease: Lease, _: bool) -> Shot | None:
            running.set(**parameters())
            for result in reversed(running.feed(lease)):
                if name in result:
                    image: Any = result[name]
                    if image.ndim != 2:
                        raise StrettoError(f"{name} is no image: its shape is {image.shape}")
                    return Shot(image.astype("f4"), *result.info[:2])

        return lens

    return optics


class Feed:
    """Its reader has a small quota, so a slow page misses frames and holds nobody up."""

    def __init__(self, address: str, optics: Optics, nursery: trio.Nursery) -> None:
        self._address, self._optics, self._nursery = address, optics, nursery
        self._shot: Shot | None = None
        self._pictures: dict[Wish, Picture] = {}
        self._news = trio.Event()
        self._developing = trio.Lock()
        self._asked, self._waiting = 0.0, 0
        self._running = False
        self._error = ""

    async def picture(self, wish: Wish, after: int | None, patience: float) -> Picture | None:
        """That of the newest frame, once there is one other than `after`."""
        behind = not self._wanted()
        self._asked = time.monotonic()
        if error := self._error:
            self._error = ""
            raise StrettoError(error)
        if not self._running:
            self._running = True
            self._nursery.start_soon(self._follow)
        if behind or not self._shot or self._shot.frame == after:
            self._waiting += 1
            try:
                with trio.move_on_after(patience):
                    await self._news.wait()
            finally:
                self._asked, self._waiting = time.monotonic(), self._waiting - 1
        async with self._developing:  # browsers that want the same picture share it
            shot, pictures = self._shot, self._pictures
            if not shot or shot.frame == after:
                return None
            if wish not in pictures:
                if len(pictures) > 16:
                    pictures.clear()
                pictures[wish] = await trio.to_thread.run_sync(develop, shot, wish)
            return pictures[wish]

    def _wanted(self) -> bool:
        return self._waiting > 0 or time.monotonic() < self._asked + _EAGER

    async def _follow(self) -> None:
        try:
            await trio.to_thread.run_sync(self._work, abandon_on_cancel=True)
        except Exception as error:  # a user's graph may raise anything
            self._error = str(error)
        self._running, self._shot = False, None

    def _work(self) -> None:
        latest = self._optics is raw
        with ExitStack() as stack:
            reader = attach(self._address, "page", latest=latest, quota=None if latest else _QUOTA)
            lens = self._optics(stack.enter_context(reader), stack)
            self._asked = due = time.monotonic()
            while time.monotonic() < self._asked + _IDLE and not reader.finished:
                if lease := reader.take(timeout=0.5):
                    with lease:
                        shot = lens(lease, (now := time.monotonic()) >= due and self._wanted())
                    if shot and now >= due:
                        due = now + _GAP
                        trio.from_thread.run_sync(self._publish, shot)
                    if latest:
                        time.sleep(max(0, due - time.monotonic()))

    def _publish(self, shot: Shot) -> None:
        self._shot, self._pictures = shot, {}
        self._news.set()
        self._news = trio.Event()
