"""A session: a rig's devices, rings and run, opened together and closed in a safe order."""

import os
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import ExitStack, asynccontextmanager
from datetime import datetime
from functools import partial
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any

import trio

from ..acquisition.ring import Ring
from ..acquisition.runs import RunWriter, refuse_existing
from ..control.experiments import Counter
from ..control.protocols import Awaits, Ending, Job
from ..control.safety import Safety
from ..devices import (
    Camera,
    Description,
    DeviceError,
    InterlockError,
    Rack,
    StrettoError,
    UnsafeError,
    load_units,
    open_rack,
    plain,
    ungrouped,
)
from .guardian.ward import Guardian
from .interlocks import rehearse
from .proxy import Rig
from .questions import ask_here, show
from .rig_file import RigFile


class Session:
    """Owns every task and thread of one job on one rig."""

    rack: Rack
    safety: Safety

    def __init__(
        self,
        rig_file: RigFile,
        job: Job,
        guardian: Guardian,
        ask: Callable[[str], Awaitable[str]] = ask_here,
    ) -> None:
        self._guardian = guardian
        self._ask = ask
        self.run: RunWriter | None = None
        self.summary = ""
        self._file = rig_file
        self._job = job

    def describe(self) -> dict[str, Description]:
        return {name: device.describe() for name, device in self.rack.devices.items()}

    @asynccontextmanager
    async def open(
        self, out: str | PathLike[str] | None, protocol: dict[str, Any] | None = None
    ) -> AsyncGenerator[None]:
        """Runs the job in the block. No folder is made until the rig has proved usable."""
        job, file = self._job, self._file
        ending: Ending | None = None
        if out:
            refuse_existing(out)
        await trio.to_thread.run_sync(load_units)
        with ExitStack() as stack, ungrouped():
            try:
                async with (
                    self._guardian.attending(lambda why: job.stop(Ending("failed", why))),
                    open_rack(file.instruments) as self.rack,
                ):
                    file.apply_limits()
                    interlocks = await rehearse(file.interlocks, self.describe())
                    await self._guardian.arm(self.rack)
                    rings: dict[Camera, Ring] = {}
                    for camera in file.instruments.values():
                        if isinstance(camera, Camera):
                            ring = Ring(camera.shape, camera.dtype, loans=camera.loans)
                            camera.slots = rings[camera] = stack.enter_context(ring)
                    run = await self._start_run(out, protocol)
                    stack.enter_context(self.rack.events.listening(run.event))
                    await self._guardian.record_in(run.path)
                    self.rack.gate.sync = partial(self._sync, run)
                    self.safety = Safety(self.rack, job, interlocks)
                    await self.rack.add({"safety": self.safety})
                    for control, camera in file.controls.values():
                        if isinstance(control, Counter):
                            control.attach(camera, rings[camera], run)
                        else:
                            control.attach(camera, rings[camera])
                    await self.rack.add({name: pair[0] for name, pair in file.controls.items()})
                    run.describe("devices", plain(self.describe()))
                    self.rack.events.emit("start", "session")
                    self._call_on_the_person()
                    async with job.running_on(self.rack):
                        yield
            except UnsafeError as error:
                reason = job.ending.message if job.ending else ""
                ending = Ending("failed", f"{reason}\n{error}".strip())
                raise
            except BaseException as error:
                job.stop(Ending.by(error))
                raise
            finally:
                await self._close_run(ending or job.ending or Ending("completed"))

    async def _sync(self, run: RunWriter) -> None:
        """Comes before a command that must be taken back, should this process not live to do it."""
        owed = [(d.name, undo) for d, undo in self._job.undo if not d.has_safe_state()]
        await self._guardian.owe(owed)
        await trio.to_thread.run_sync(run.sync, abandon_on_cancel=True)

    def _call_on_the_person(self) -> None:
        self.rack.gate.ask = self._ask
        if manual := [device for device in self.rack.devices.values() if device.by_hand]:
            caution = "Stretto cannot make a manual device safe: stay by the rig."
            show(f"Worked by hand: {', '.join(device.name for device in manual)}. {caution}\n")
            for device in manual:
                self.rack.events.emit("manual", device.name, message=caution)

    async def _start_run(
        self, out: str | PathLike[str] | None, protocol: dict[str, Any] | None
    ) -> RunWriter:
        token = trio.lowlevel.current_trio_token()

        def on_problem(text: str, fatal: bool) -> None:
            if fatal:
                token.run_sync_soon(self._job.stop, Ending("failed", text))
            else:
                message = f"{text} Counting goes on, and its landings are kept."
                token.run_sync_soon(
                    partial(self.rack.events.emit, "warning", "recorder", message=message)
                )

        path = Path(out) if out else await trio.to_thread.run_sync(_fresh_folder)
        rig = {"file": str(self._file.path), "tables": plain(self._file.tables)}
        self.run = await trio.to_thread.run_sync(
            partial(RunWriter, path, rig=rig, protocol=protocol, on_problem=on_problem)
        )
        return self.run

    async def _close_run(self, ending: Ending) -> None:
        """A disk that fails now fails the run, but must not hide a device that is still on."""
        if self.run:
            self.rack.events.emit("end", "session", **ending._asdict())
            try:
                with trio.CancelScope(shield=True):
                    summary = await trio.to_thread.run_sync(self.run.close, *ending)
                    self.summary = str(summary)
            except StrettoError as error:
                self.run.problems.append(str(error))
            if self.run.problems and ending.outcome != "failed":  # as the run itself judges
                self._job.ending = Ending("failed", "\n".join(self.run.problems))


@asynccontextmanager
async def open_rig(
    rig_file: str | PathLike[str] | None = None, *, out: str | PathLike[str] | None = None
) -> AsyncGenerator[Rig]:
    """Opens a rig, by default the simulated one, inside the caller's own trio loop.

    However the block ends, the rig is made safe and the run in `out` is closed. A device's fault
    cancels the block and raises DeviceError, and a trip InterlockError. Code that blocks the loop
    holds up the rig; after 10 s of that with a real output running, the guardian ends the program.
    """
    job = Job()
    awaits = Awaits(lambda missed: job.stop(Ending.by(missed)))
    with Guardian() as guardian, ungrouped():
        session = Session(RigFile(rig_file, guardian.start), job, guardian)
        async with session.open(out):
            if not job.ending:  # as by an output that was found on against its interlock
                with awaits.watching(), job.cancel_scope():
                    yield Rig(session.describe(), job, awaits)
    if job.ending and job.ending.outcome == "failed":
        raise (InterlockError if session.safety.trips.value else DeviceError)(job.ending.message)


def _fresh_folder() -> Path:
    """Makes the folder at once, so that runs which start in the same second get one each."""
    stamp = f"{datetime.now():%Y-%m-%d_%H%M%S}"
    names = (Path("runs", f"{stamp}_{n}" if n > 1 else stamp) for n in count(1))
    return next(filter(_is_ours, names))


def _is_ours(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True)
    except OSError:
        return not os.path.lexists(folder)  # the run will say what else is wrong with the place
    return True
