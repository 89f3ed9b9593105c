"""One try at an entry: its process, its run, and how it came out."""

import os
import subprocess
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import trio

from ...control.protocols import Ending
from ...devices import StrettoError, ungrouped
from ..access import Party
from ..core.recording import fresh_folder
from ..hosting.process import fate
from ..link import Channel
from ..link.server import Server
from ..system import (
    STOP_SIGNALS,
    Door,
    lifeline,
    movable,
    private_folder,
    read_lifeline,
    signal_name,
    socket_address,
)
from .agenda import Entry
from .child import child, end_of
from .files import changed
from .output import OUTPUT, last_lines
from .store import HOME

if TYPE_CHECKING:
    from ..core.session import Session

_WINDING_UP, _EXITING = 5.0, 60.0
"""Seconds for the `finally` of a protocol that was stopped, and for one that returned to exit."""


class Attempt:
    """`save` puts the entry on the disk, which must know its run before the rig is touched."""

    def __init__(
        self,
        session: "Session",
        party: Party,
        entry: Entry,
        protocols: Path,
        save: Callable[[], Awaitable[None]],
    ) -> None:
        assert session.serving
        self.party, self.entry = party, entry
        self.under_way = trio.Event()
        """Set once its run is open, or once it is clear that it will have none."""
        self.over = trio.Event()
        self._session, self._serving, self._save = session, session.serving, save
        self._protocols, self._data = protocols, session.serving.data
        self._resume = ("--resume", str(self._data / entry.run)) * bool(entry.run)
        self._log = self._data / (entry.run or HOME) / OUTPUT

    async def make(self) -> Ending:
        """Returns when the rig is safe, the run is closed and the process is gone."""
        job = self.party.job
        try:
            with ungrouped():
                with job.cancel_scope():
                    await self._save()
                    await self._refuse_changes()
                return job.ending or await self._play()
        except (StrettoError, OSError) as error:
            return Ending("failed", str(error))
        finally:
            self.under_way.set()

    async def _refuse_changes(self) -> None:
        # The protocol is not among the files if the server has since been given another folder.
        files = {str(self._protocols / f"{self.entry.protocol}.py"): ""} | self.entry.files
        if names := await trio.to_thread.run_sync(changed, files):
            advice = "Queue it anew" if self._resume else "A retry takes the files as they are now"
            raise StrettoError(f"Changed since it was queued: {', '.join(names)}. {advice}.")

    async def _play(self) -> Ending:
        job = self.party.job
        async with AsyncExitStack() as stack:
            near_end, far_end = map(stack.enter_context, lifeline())
            folder = stack.enter_context(private_folder())
            door = stack.enter_context(Door(socket_address(folder)))
            log = stack.enter_context(movable(self._log, "ab" if self._resume else "wb"))
            simulated = "simulated" * (not self._serving.settings["rig"])
            starting = child(
                "queue.player",
                *(folder, far_end, str(os.getpid()), simulated),
                *(f"{self.entry.protocol}.py", *self._resume, *self.entry.options),
                cwd=self._protocols,
                stdout=log,
                stderr=log,
            )
            process = await stack.enter_async_context(starting)
            nursery = await stack.enter_async_context(trio.open_nursery())
            stack.callback(nursery.cancel_scope.cancel)
            nursery.start_soon(read_lifeline, near_end, self._hear)
            nursery.start_soon(self._notice_end, process, log.tell())
            with job.cancel_scope() as scope:
                if job.ending:
                    scope.cancel()
                server, about = await self._meet(door, stack)
                stack.push_async_callback(_see_off, process, server, self.party)
            if not job.ending:
                return await self._serve(server, about)  # pyright: ignore[reportPossiblyUnboundVariable]
        assert job.ending
        return job.ending

    async def _meet(self, door: Door, stack: AsyncExitStack) -> tuple[Server, dict[str, Any]]:
        server = Server(stack.enter_context(Channel(await door.visitor())), {})
        if not (begin := await server.greet()):
            await trio.sleep_forever()  # until its process has ended
        await self._session.file.require_opencl(begin.protocol.pop("names", ()))
        return server, begin.protocol | {"queued_by": self.entry.by}

    async def _serve(self, server: Server, about: dict[str, Any]) -> Ending:
        entry, job, rack = self.entry, self.party.job, self._session.rack
        if not self._resume:
            name = f"_{entry.protocol}"
            entry.run = (await trio.to_thread.run_sync(fresh_folder, self._data, name)).name
            await self._save()
        running = self._serving.run(self.party, about, entry.run, about.pop("resumes", 0))
        async with running as report:
            self._log = self._log.replace(self._data / entry.run / OUTPUT)
            rack.events.emit("queue", "queue", action="begin", who="queue", **entry.shown())
            self.under_way.set()
            await server.serve(rack, job)
            job.stop(Ending("failed", "The protocol's process died."))
        return Ending(cast(Any, report["outcome"]), report["message"])

    def _hear(self, number: int) -> None:
        """The protocol's process passes on what it is sent, and leaves the stopping to the rig."""
        if number in STOP_SIGNALS:
            self.party.job.stop(Ending("interrupted", f"Stopped by {signal_name(number)}."))

    async def _notice_end(self, process: "subprocess.Popen[bytes]", start: int) -> None:
        """Its socket does not tell of that before it connects, or while its children live."""
        message = f"The protocol's process {fate(await end_of(process))}."
        if self.under_way.is_set():
            await trio.sleep(_WINDING_UP / 10)  # its last messages may be unread
        elif lines := await trio.to_thread.run_sync(last_lines, self._log, start):
            message = "\n".join(lines[-20:]).removeprefix("Error: ")
        self.party.job.stop(Ending("failed", message))


async def _see_off(process: "subprocess.Popen[bytes]", server: Server, party: Party) -> None:
    completed = party.job.ending and party.job.ending.outcome == "completed"
    with trio.move_on_after(_EXITING if completed else _WINDING_UP * server.winding_up):
        await end_of(process)
