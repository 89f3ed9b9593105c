"""The rig's process. It runs no protocol, so nothing can keep it from making the rig safe."""

import gc
import os
import signal
import sys
import traceback
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import trio

from ...control.protocols import Ending, Job
from ...devices import StrettoError, UnsafeError, ungrouped
from ..core.session import Session
from ..guardian.ward import Guardian
from ..link import Channel
from ..link.server import Server
from ..loading.rig_file import RigFile
from ..system import (
    STOP_SIGNALS,
    adopt_pipe,
    leave_note,
    signal_name,
)
from .charged import Charged
from .process import CLOSING, PAUSE, PROTOCOL_GONE, RUN, ending_in
from .questions import ask_through

_LIFELINE_LAG = 0.5
"""Seconds for the lifeline to say why a protocol's connection has ended."""


class Host(Charged):
    """Serves a session's clients, and stops for a signal or for the death of its owner."""

    def __init__(self, *words: str) -> None:
        super().__init__(*words)
        self._job = Job(self._charge["owner"] or "protocol", lasting=bool(self._charge["owner"]))
        self._servers: set[Server] = set()
        self._jobs: dict[int, Job] = {}
        self._begun = self._job.lasting
        self._conductor: Any = None

    async def run(self, guardian: Guardian) -> None:
        self._guardian = guardian
        async with self._listening():
            try:
                with ungrouped(), self._job.cancel_scope():
                    await self._serve()
            except UnsafeError as error:
                self.report["unsafe"] = str(error)
            except Exception as error:
                known = isinstance(error, StrettoError)
                message = str(error) if known else traceback.format_exc().rstrip()
                if self._job.ending is None or self._job.ending.message in ("", repr(error)):
                    self._job.ending = Ending("failed", message)
        outcome, self.report["message"] = self._job.ending or Ending("completed")
        self.report["outcome"] = self.report["outcome"] or outcome

    async def _serve(self) -> None:
        charge, session = self._charge, Session(self._job, self._folder, self._charge)
        file = RigFile(charge["rig"] or None, self._guardian.start)
        runner, about = (None, None) if self._job.lasting else await self._meet_protocol(file)
        ask, out, last = partial(ask_through, self._folder), charge["out"], ExitStack()
        if "serve" in charge:
            from ..remote.serving import Serving

            session.serving = last.enter_context(Serving(session, charge["serve"]))
            out = session.serving.between_runs
        try:
            async with (
                session.open(file, self._guardian, out, about, resume=charge["resume"], ask=ask),
                trio.open_nursery() as nursery,
            ):
                self._conductor = session.rack.devices.get("protocol")
                _keep_pauses_short()
                nursery.start_soon(self._admit, nursery, session)
                if session.serving:
                    nursery.start_soon(session.serving.receive_clients)
                if runner:
                    assert session.run
                    with suppress(OSError):  # for the command to name, should this process die
                        leave_note(Path(self._folder, RUN), str(session.run.path))
                    await runner.serve(session.rack, self._job)
                    self.report["winding_up"] = runner.winding_up
                    with trio.move_on_after(_LIFELINE_LAG):
                        await self._job.stopped.wait()
                    self._hear(PROTOCOL_GONE)
                await self._job.stopped.wait()
                nursery.cancel_scope.cancel()
        finally:
            last.close()
            if session.recording:
                self.report["summary"] = session.recording.summary
                self.report["folder"] = str(session.recording.run.path)

    async def _meet_protocol(self, file: RigFile) -> tuple[Server, dict[str, Any]]:
        self._servers.add(server := Server(await self._accept(), self._jobs))
        if not (begin := await server.greet()):
            await trio.sleep_forever()  # the lifeline will say what has become of it
        self._begun = True
        await file.require_opencl(begin.protocol.pop("names", ()))
        return server, begin.protocol

    async def _accept(self) -> Channel:
        return Channel(await self._door.visitor())

    async def _admit(self, nursery: trio.Nursery, session: Session) -> None:
        async def attend(channel: Channel) -> None:
            with channel:
                self._servers.add(server := Server(channel, self._jobs))
                await server.serve(session.rack, self._job, session.access)
                self._servers.remove(server)

        while True:
            nursery.start_soon(attend, await self._accept())

    def _hear(self, byte: int) -> None:
        if byte in STOP_SIGNALS:
            at_prompt = self._job.lasting and "serve" not in self._charge
            if self._job.ending or (at_prompt and byte == signal.SIGINT):
                self._job.interrupt()
            else:
                self.report["signal"] = byte
                self._job.stop(Ending("interrupted", f"Stopped by {signal_name(byte)}."))
        elif byte == PAUSE:
            if self._conductor and not self._job.ending:
                self._conductor.toggle()
        elif byte == CLOSING:
            self._end(Ending(*ending_in(self._folder)))
        elif byte == PROTOCOL_GONE:
            if not self._begun and not self._job.ending:
                self.report["outcome"] = "unused"
            self._end(Ending("failed", "The protocol's process died."))

    def _end(self, ending: Ending) -> None:
        self._job.stop(ending)
        for server in self._servers:
            server.dismiss()


def _keep_pauses_short() -> None:
    """A reaction should wait neither for a collection nor for a busy thread's 5 ms with the GIL."""
    gc.freeze()
    gc.set_threshold(20_000, 20, 100)
    sys.setswitchinterval(0.0002)


def main(news: str, folder: str, *words: str) -> None:
    host = Host(folder, *words)
    with Guardian(adopt_pipe(news), folder) as guardian:
        trio.run(host.run, guardian)
    host.leave_report()
    if host.orphaned and host.report["unsafe"]:
        print(f"DANGER: {host.report['unsafe']}", file=sys.stderr)
    sys.stdout.flush()
    os._exit(0)  # a driver's thread that hangs must not keep the process, or its ports


if __name__ == "__main__":
    main(*sys.argv[1:])
