"""The protocol's process: runs the user's code against the rig's process, and shows progress."""

import sys
from collections.abc import Sequence
from pathlib import Path

import trio

from ...control.protocols import (
    Awaits,
    Ending,
    History,
    Playback,
    depends_on,
    fingerprint,
    play,
    take_over_sleeps,
)
from ...devices import plain, ungrouped
from ..link import Channel, Client
from ..loading.protocol_file import ProtocolFile
from ..proxy import Rig
from ..system import (
    Pipe,
    Signalled,
    adopt_lifeline,
    die_with_parent,
    ignore_signals,
    keep_time,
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
        self, file: ProtocolFile, options: Sequence[str], channel: Channel, progress: Progress
    ) -> None:
        self._file = file
        resumed = options[1] if options and options[0] == "--resume" else None
        self._options = options[2:] if resumed else options
        self._arguments = parse_options(file, self._options)
        for name in file.sheet_arguments():  # a mistyped one should not come up an hour later
            if isinstance(path := self._arguments.get(name), str | Path) and path:
                depends_on(path)
        self._history, self._preface, self._resumes = History(), "", 0
        if resumed:
            from ..loading.resume import past_at

            earlier = past_at(Path(resumed))
            self._resumes = earlier.length
            self._history, self._preface = earlier.check(file, self._arguments), earlier.preface()
        self._progress = progress
        self._client = Client(channel, self._halt, self._progress.warn)
        self._scope = trio.CancelScope()
        self._signalled = False

    @trio.lowlevel.enable_ki_protection
    async def run(self, lifeline: Pipe, simulated: bool) -> None:
        with lifeline:
            relay_signals(lifeline)
        on_signals(self._interrupt)
        file = self._file
        about = {
            "name": str(file.path),
            "source": file.source,
            "names": file.device_names(),
            "arguments": plain(self._arguments),
            "options": self._options,
            "fingerprint": fingerprint(sorted(self._arguments.items())),
            "folder": str(Path.cwd()),
            "simulated": simulated,
        }
        if self._resumes:
            about["resumes"] = self._resumes
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._listen)
            with self._scope:
                descriptions = await self._client.begin(about)
                if simulated:
                    say("Using the simulated rig: no real instrument is touched.")
                awaits = Awaits(self._missed)
                nursery.start_soon(self._progress.follow, self._client.status)
                link = Playback(self._client, descriptions, self._history)
                self._client.stop(await self._play(Rig(descriptions, link, awaits), link, awaits))
            ignore_signals()
            self._client.leave()
            nursery.cancel_scope.cancel()

    async def _play(self, rig: Rig, link: Playback, awaits: Awaits) -> Ending:
        try:
            if self._preface:
                from ..loading.resume import confirm

                await confirm(link, self._preface)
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
        await play(rig, self._file.function, self._arguments, self._history)

    @trio.lowlevel.enable_ki_protection
    async def _listen(self) -> None:
        await self._client.listen()

    def _halt(self, ending: Ending) -> None:
        self._client.winding_up()
        self._scope.relative_deadline = FAULT_GRACE if ending.outcome == "failed" else 0

    def _missed(self, error: Exception) -> None:
        self._client.stop(Ending("failed", self._file.explain(error)))

    def _interrupt(self, number: int) -> None:
        # The rig hears of the signal by itself, and halts a protocol that waits. This is for one
        # that blocks, as in `time.sleep`.
        first, self._signalled = not self._signalled, True
        if first and not trio.lowlevel.currently_ki_protected():
            self._client.winding_up()
            raise Signalled(number)


def main(
    progress: Progress,
    folder: str,
    lifeline: str,
    parent: str,
    simulated: str,
    path: str,
    *options: str,
) -> None:
    die_with_parent(int(parent))
    keep_time()
    line = adopt_lifeline(lifeline)
    with progress.showing():
        take_over_sleeps()  # before the file can import them by name
        file = ProtocolFile(Path(path))
        with Channel(socket_address(folder)) as channel:
            trio.run(Runner(file, options, channel, progress).run, line, bool(simulated))


if __name__ == "__main__":
    exit_with(lambda: main(Progress(), *sys.argv[1:]))
