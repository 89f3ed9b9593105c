"""A session: a rig's devices and rings, opened together and closed in a safe order."""

import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Generator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from os import PathLike
from typing import TYPE_CHECKING, Any

import trio

from ...acquisition.ring import Ring
from ...acquisition.runs import RunWriter, open_run, refuse_existing, refuse_resuming
from ...control.experiments import Counter
from ...control.protocols import Awaits, Ending, Job
from ...control.safety import Interlock, Safety
from ...devices import (
    Camera,
    Device,
    DeviceError,
    Events,
    InterlockError,
    Rack,
    StrettoError,
    UnsafeError,
    caller,
    load_units,
    open_rack,
    plain,
    ungrouped,
)
from ..access import Access
from ..guardian.ward import Guardian
from ..hosting.questions import ask_here, show
from ..loading.interlocks import rehearse
from ..loading.rig_file import RigFile
from ..notify.notifier import Notifier
from ..proxy import Rig
from .builtin import BUILT_IN
from .journal import Journal
from .recording import Recording

if TYPE_CHECKING:
    from ..hosting.process import Charge
    from ..remote.serving import Serving

Folder = str | PathLike[str] | None


class Session:
    """Owns a rig's devices for as long as its top job lasts, through any number of runs."""

    rack: Rack
    safety: Safety
    access: Access
    file: RigFile
    _guardian: Guardian
    _notifier: Notifier

    def __init__(self, job: Job, folder: str = "", charge: "Charge | None" = None) -> None:
        self.job, self.charge = job, charge
        self.folder = folder
        """The private one that holds the local socket, if there is one."""
        self.serving: Serving | None = None
        self.journal = Journal()
        self.rings: dict[Camera, Ring] = {}
        self.run: RunWriter | None = None
        """The present run, if one is open."""
        self.recording: Recording | None = None
        """That of the present run, or else of the last."""

    @asynccontextmanager
    async def open(
        self,
        file: RigFile,
        guardian: Guardian,
        out: Folder | Callable[[], Folder],
        protocol: dict[str, Any] | None = None,
        *,
        resume: bool = False,
        ask: Callable[[str], Awaitable[str]] = ask_here,
    ) -> AsyncGenerator[None]:
        """Runs the job in the block, in a first run. No folder is made until the rig is usable."""
        job, self.file, self._guardian = self.job, file, guardian
        ending: Ending | None = None
        choose, out = (out, None) if callable(out) else (None, out)
        events = await _continuing(out) if resume else None
        if out and not resume:
            refuse_existing(out)
        # With real instruments, a unit never seen before must not hold up a stop while pint loads.
        loading = threading.Thread(target=load_units, daemon=True)
        if real := any(device.guarded for device in file.instruments.values()):
            loading.start()
        self._notifier = notifier = Notifier(file.recipients)
        with ExitStack() as stack, ungrouped():
            try:
                async with (
                    guardian.attending(lambda outcome, why: job.stop(Ending(outcome, why))),
                    open_rack(file.instruments, events) as self.rack,
                ):
                    notifier.listen(self.rack)
                    if real:
                        await trio.to_thread.run_sync(loading.join, abandon_on_cancel=True)
                    file.apply_limits()
                    interlocks = await rehearse(file.interlocks, self.rack.describe())
                    await guardian.arm(self.rack)
                    for camera in file.instruments.values():
                        if isinstance(camera, Camera):
                            rate = camera.frame_rate.value if hasattr(camera, "frame_rate") else 0
                            ring = Ring(
                                camera.shape, camera.dtype, loans=camera.loans, rate=rate or 0
                            )
                            camera.slots = self.rings[camera] = stack.enter_context(ring)
                    out = choose() if choose else out
                    await self._record(await self._new_run(out, protocol, resume), bool(protocol))
                    self.rack.gate.sync, self.rack.gate.ask = self._sync, ask
                    for control, camera in file.controls.values():
                        if not isinstance(control, Counter):
                            control.attach(camera, self.rings[camera])
                    await self.equip(interlocks, {n: pair[0] for n, pair in file.controls.items()})
                    notifier.hear_questions(self.rack)
                    self._announce()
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
                ending = ending or job.ending or Ending("completed")
                notifier.secured()
                try:
                    if (judged := await self.end_run(ending)) != ending:
                        job.ending = ending = judged
                finally:
                    await notifier.close(ending)

    async def equip(self, interlocks: Collection[Interlock], controls: dict[str, Device]) -> None:
        """Adds to the rack all that is no instrument."""
        self.safety = Safety(self.rack, self.job, interlocks)
        self.safety.built_in = True
        self.access = Access(self.rack, self.job, owned=not self.serving)
        await self.rack.add({"safety": self.safety})
        await self.rack.add(controls)
        built = {name: device for name, make in BUILT_IN.items() if (device := make(self))}
        for name, device in built.items():
            if name in self.rack.devices:
                raise StrettoError(f"Every rig has a {name!r}: give yours another name.")
            device.built_in = True
        await self.rack.add(built)

    async def switch_run(
        self,
        ending: Ending,
        out: Folder,
        protocol: dict[str, Any] | None = None,
        resume: bool = False,
    ) -> Ending:
        """Like `end_run`, with the next run taking over. The events' numbers and clock go on."""
        earlier = await _continuing(out) if resume else None
        former, recording = self.recording, await self._new_run(out, protocol, resume)
        assert former
        former.end(ending)
        if earlier:
            self.rack.events.catch_up(earlier)
        try:
            await self._record(recording)
            self._announce()
        finally:
            ending = await former.close(ending)
        return ending

    def installed(self) -> set[str]:
        """The names of the devices, graphs and interlocks."""
        return {*self.rack.devices, *self.safety.interlocks()}

    async def end_run(self, ending: Ending) -> Ending:
        """Closes the present run, if there is one, and says how it came out."""
        if not (self.run and self.recording):
            return ending
        self.run, self.journal.folder.value = None, ""
        return await self.recording.close(ending)

    async def _new_run(
        self, out: Folder, protocol: dict[str, Any] | None, resume: bool
    ) -> Recording:
        recording = Recording(self.rack.events, self.job.stop)
        file = self.file
        rig = {"file": str(file.path), "tables": plain(file.tables), "graphs": file.graph_files}
        await recording.open(out, rig=rig, protocol=protocol, resume=resume)
        return recording

    async def _record(self, recording: Recording, resumable: bool = False) -> None:
        recording.begin()
        self.recording, self.run = recording, recording.run
        self.journal.folder.value = str(self.run.path)
        await self._guardian.record_in(self.run.path)
        self._notifier.record_in(self.run.path, self._guardian.armed, resumable)
        for control, camera in self.file.controls.values():
            if isinstance(control, Counter):
                control.attach(camera, self.rings[camera], self.run)

    def _announce(self) -> None:
        assert self.run
        self.run.describe("devices", plain(self.rack.describe()))
        self.rack.events.emit("start", "session")

    async def _sync(self) -> None:
        """Comes before a command that must be taken back, should this process not live to do it."""
        owed = [(d.name, undo) for d, undo in self.job.undo if not d.has_safe_state()]
        await self._guardian.owe(owed)
        if self.run:
            await trio.to_thread.run_sync(self.run.sync, abandon_on_cancel=True)

    def _call_on_the_person(self) -> None:
        if manual := [device for device in self.rack.devices.values() if device.by_hand]:
            caution = "Stretto cannot make a manual device safe: stay by the rig."
            show(f"Worked by hand: {', '.join(device.name for device in manual)}. {caution}\n")
            for device in manual:
                self.rack.events.emit("manual", device.name, message=caution)


async def _continuing(out: Folder) -> Events:
    def continuation() -> tuple[int, float]:
        refuse_resuming(run := open_run(out or ""))
        return run.continuation

    return Events(*await trio.to_thread.run_sync(continuation))


@asynccontextmanager
async def open_rig(
    rig_file: str | PathLike[str] | None = None, *, out: Folder = None, resume: bool = False
) -> AsyncGenerator[Rig]:
    """Opens a rig, by default the simulated one, inside the caller's own trio loop.

    However the block ends, the rig is made safe and the run in `out` is closed. A device's fault
    cancels the block and raises DeviceError, and a trip InterlockError. Code that blocks the loop
    holds up the rig; after 10 s of that with a real output running, the guardian ends the program.
    """
    session = Session(Job())
    with Guardian() as guardian, ungrouped():
        async with session.open(RigFile(rig_file, guardian.start), guardian, out, resume=resume):
            with _at_work(session) as rig:
                yield rig
    _raise_failure(session)
    if (ending := session.job.ending) and ending.outcome == "interrupted":
        raise ending.error()  # the computer goes down, and the program must not just go on


@asynccontextmanager
async def open_on(rack: Rack, interlocks: Collection[Interlock] = ()) -> AsyncGenerator[Rig]:
    """Like `open_rig`, on devices that are open already, with no thread, ring, guardian or run."""
    session = Session(Job())
    session.rack = rack
    await session.equip(interlocks, {})
    with ungrouped():
        async with session.job.running_on(rack):
            with _at_work(session) as rig:
                yield rig
    _raise_failure(session)


@contextmanager
def _at_work(session: Session) -> Generator[Rig]:
    job = session.job
    if job.error:  # as by an output that was found on against its interlock
        raise job.error
    awaits = Awaits(lambda missed: job.stop(Ending.by(missed)))
    token = caller.set(job)
    try:
        with awaits.watching(), job.cancel_scope():
            yield Rig(session.rack.describe(), job, awaits)
    finally:
        caller.reset(token)


def _raise_failure(session: Session) -> None:
    if (ending := session.job.ending) and ending.outcome == "failed":
        raise (InterlockError if session.safety.trips.value else DeviceError)(ending.message)
