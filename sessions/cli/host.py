"""The rig's process. It runs no protocol, so nothing can keep it from making the rig safe."""

import os
import shutil
import signal
import sys
import traceback
from functools import partial
from pathlib import Path

import trio

from ...control.protocols import Ending, Job
from ...devices import StrettoError, UnsafeError, load_units, ungrouped
from ..guardian.ward import Guardian
from ..link import Channel, Server
from ..questions import ask_through
from ..rig_file import RigFile
from ..session import Session
from ..system import (
    STOP_SIGNALS,
    leave_note,
    on_signals,
    outlive_the_terminal,
    read_lifeline,
    signal_name,
    socket_address,
)
from .launch import PROTOCOL_GONE, Report


class Host:
    """Serves one protocol, and stops for a signal or for the death of either other process."""

    def __init__(self, channel: Channel, folder: str, guardian: Guardian) -> None:
        self._guardian = guardian
        self._ask = partial(ask_through, folder)
        self.report = Report(
            outcome="", message="", signal=0, unsafe="", folder="", summary="", winding_up=False
        )
        self.orphaned = False
        self._job = Job()
        self._channel = channel
        self._server = Server(channel, self._job)

    async def run(self, command: int, rig: str, out: str) -> None:
        token = trio.lowlevel.current_trio_token()
        on_signals(lambda number: token.run_sync_soon(self._hear, number))
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._watch_lifeline, command)
            nursery.start_soon(self._channel.listen, self._server.handle)
            try:
                with ungrouped(), self._job.cancel_scope():
                    await self._serve(rig, out)
            except UnsafeError as error:
                self.report["unsafe"] = str(error)
            except Exception as error:
                known = isinstance(error, StrettoError)
                message = str(error) if known else traceback.format_exc().rstrip()
                if self._job.ending is None or self._job.ending.message in ("", repr(error)):
                    self._job.ending = Ending("failed", message)
            nursery.cancel_scope.cancel()
        on_signals(lambda _: None)
        outcome, self.report["message"] = self._job.ending or Ending("completed")
        self.report["outcome"] = self.report["outcome"] or outcome
        self.report["winding_up"] = self._server.winding_up

    async def _serve(self, rig: str, out: str) -> None:
        file = RigFile(rig or None, self._guardian.start)
        session = Session(file, self._job, self._guardian, self._ask)
        await trio.to_thread.run_sync(load_units, abandon_on_cancel=True)
        await self._server.begun.wait()
        if file.controls.keys() & self._server.protocol.pop("names"):
            # Better now than with the sample in the cell.
            await trio.to_thread.run_sync(_find_opencl, abandon_on_cancel=True)
        try:
            async with session.open(out or None, self._server.protocol):
                await self._server.serve(session.rack, session.describe())
        finally:
            self.report["summary"] = session.summary
            self.report["folder"] = str(session.run.path) if session.run else ""

    async def _watch_lifeline(self, command: int) -> None:
        await read_lifeline(command, self._hear)
        self.orphaned = True
        self._job.stop(Ending("failed", "The command was killed."))
        self._server.left.set()

    def _hear(self, byte: int) -> None:
        if byte in STOP_SIGNALS and not self._job.ending:
            self.report["signal"] = byte
            self._job.stop(Ending("interrupted", f"Stopped by {signal_name(byte)}."))
        elif byte == PROTOCOL_GONE:
            if not self._server.begun.is_set() and not self._job.ending:
                self.report["outcome"] = "unused"
            self._job.stop(Ending("failed", "The protocol's process died."))
            self._server.left.set()


def _find_opencl() -> None:
    from ...processing.opencl import runtime

    runtime()


def main(folder: str, news: str, command: str, rig: str, out: str) -> None:
    outlive_the_terminal()
    with (
        Guardian(int(news), folder) as guardian,
        Channel(socket_address(folder), bind=True) as channel,
    ):
        host = Host(channel, folder, guardian)
        trio.run(host.run, int(command), rig, out)
    report = host.report
    report["signal"] = report["signal"] or signal.SIGINT  # the protocol raised KeyboardInterrupt
    leave_note(Path(folder, "report.json"), report)
    if host.orphaned:
        shutil.rmtree(folder)
        if report["unsafe"]:
            print(f"DANGER: {report['unsafe']}", file=sys.stderr)
    sys.stdout.flush()
    os._exit(0)  # a driver's thread that hangs must not keep the process, or its ports


if __name__ == "__main__":
    main(*sys.argv[1:])
