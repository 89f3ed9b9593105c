"""The protocol's process: runs the user's code against the rig's process, and shows progress."""

import sys
from pathlib import Path
from typing import Any

import trio

from ...control.protocols import Awaits, Ending
from ...devices import plain, ungrouped
from ..link import Channel, Client
from ..protocol_file import ProtocolFile
from ..proxy import Rig
from ..system import (
    Signalled,
    die_with_parent,
    ignore_signals,
    on_signals,
    relay_signals,
    socket_address,
)
from .exits import exit_with, say
from .options import parse_options
from .progress import Progress

FAULT_GRACE = 0.25
"""Seconds for a device's fault to surface as an error, before the protocol is cancelled."""


class Runner:
    """Runs one protocol. The rig's process decides how the run ended, and is told all it needs."""

    def __init__(
        self, file: ProtocolFile, arguments: dict[str, Any], channel: Channel, progress: Progress
    ) -> None:
        self._file = file
        self._arguments = arguments
        self._channel = channel
        self._progress = progress
        self._client = Client(channel, self._halt, self._progress.warn)
        self._scope = trio.CancelScope()
        self._signalled = False

    @trio.lowlevel.enable_ki_protection
    async def run(self, lifeline: int, simulated: bool) -> None:
        relay_signals(lifeline)
        on_signals(self._interrupt)
        file = self._file
        about = {"name": str(file.path), "source": file.source, "names": file.device_names()}
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._listen)
            with self._scope:
                arguments = plain(self._arguments)
                descriptions = await self._client.begin({**about, "arguments": arguments})
                if simulated:
                    say("Using the simulated rig: no real instrument is touched.")
                awaits = Awaits(self._missed)
                nursery.start_soon(self._progress.follow, self._client.status)
                self._client.stop(await self._play(Rig(descriptions, self._client, awaits), awaits))
            ignore_signals()
            self._channel.send("leave")
            nursery.cancel_scope.cancel()

    async def _play(self, rig: Rig, awaits: Awaits) -> Ending:
        try:
            with awaits.watching(), awaits.watching_coroutines(), ungrouped():
                await self._users_code(rig)
        except trio.Cancelled:
            raise
        except SystemExit as exit:
            if exit.code:
                return Ending("failed", f"The protocol exited with {exit.code!r}.")
        except KeyboardInterrupt as interrupt:
            if isinstance(interrupt, Signalled):  # the rig has heard it too, and knows its name
                await trio.sleep_forever()
            return Ending.by(interrupt)
        except BaseException as error:
            return Ending("failed", self._file.explain(error))
        return Ending("completed")

    @trio.lowlevel.disable_ki_protection
    async def _users_code(self, rig: Rig) -> None:
        await self._file.function(rig, **self._arguments)

    @trio.lowlevel.enable_ki_protection
    async def _listen(self) -> None:
        await self._channel.listen(self._client.handle)

    def _halt(self, ending: Ending) -> None:
        self._channel.send("winding up")
        self._scope.relative_deadline = FAULT_GRACE if ending.outcome == "failed" else 0

    def _missed(self, error: Exception) -> None:
        self._client.stop(Ending("failed", self._file.explain(error)))

    def _interrupt(self, number: int) -> None:
        # The rig hears of the signal by itself, and halts a protocol that waits. This is for one
        # that blocks, as in `time.sleep`.
        first, self._signalled = not self._signalled, True
        if first and not trio.lowlevel.currently_ki_protected():
            self._channel.send("winding up")
            raise Signalled(number)


def main(folder: str, lifeline: str, parent: str, simulated: str, path: str, *options: str) -> None:
    die_with_parent(int(parent))
    with (progress := Progress()).showing():
        file = ProtocolFile(Path(path))
        arguments = parse_options(file, options)
        with Channel(socket_address(folder)) as channel:
            trio.run(Runner(file, arguments, channel, progress).run, int(lifeline), bool(simulated))


if __name__ == "__main__":
    exit_with(lambda: main(*sys.argv[1:]))
