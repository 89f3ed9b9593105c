"""What a session has when it is served: a door, a data folder, and a run for each protocol."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import trio

from ...acquisition.runs import Run, is_run, refuse_existing
from ...control.experiments import Counter
from ...control.protocols import Conductor, Ending
from ...devices import AccessError, StrettoError
from ..access import Party
from ..cli.exits import say
from ..core.recording import fresh_folder
from ..hosting.process import Report, Serve, blank_report
from ..loading.resume import Past
from .door import Door
from .keyring import Address, Keyring
from .reception import Reception

if TYPE_CHECKING:
    from ..core.session import Session


class Serving:
    """Takes its port at once, so that a second server fails before it touches an instrument."""

    def __init__(self, session: "Session", settings: Serve) -> None:
        self.settings, self.data = settings, Path(settings["data"]).expanduser().resolve()
        self.door = Door(settings["bind"], settings["port"], Keyring())
        self._session = session
        self._accounted: dict[Path, set[str]] = {}
        """For each run that may be resumed, the pumps whose last flow in it is of this session."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.door.close()

    async def receive_clients(self) -> None:
        say(f"Serving at {Address(self.door.host, self.door.port)}. Runs go to {self.data}")
        await Reception(self._session, self).run()

    def between_runs(self) -> Path:
        """A new folder for what happens while no protocol has a run."""
        return fresh_folder(self.data, "_server")

    def inside(self, name: str) -> Path:
        """A client's path, taken from the data folder. No `..` or link may lead out of that."""
        try:
            path = (self.data / name).resolve()
        except (OSError, ValueError, RuntimeError, TypeError):
            raise StrettoError(f"{name!r:.100} is not a path") from None
        if self.data not in path.parents:
            raise AccessError(f"{name!r:.100} is not inside the server's data folder")
        if path.relative_to(self.data).parts[0].startswith("."):  # such as the queue's folder
            raise AccessError(f"{name!r:.100} is hidden, and so the server's own")
        return path

    @asynccontextmanager
    async def run(
        self, party: Party, protocol: dict[str, Any], name: str = "", resumes: int = 0
    ) -> AsyncGenerator[Report]:
        """Gives a party the lease and a run. Both end with the block, which fills the report.

        `resumes` is the length of the run that is to go on, as the protocol has read it.
        """
        session, report = self._session, blank_report()
        party.require("control")
        out = self.inside(name) if name else None
        if resumes and not out:
            raise StrettoError("a resume must name its run")
        if out and not resumes:
            refuse_existing(out)
            if any(map(is_run, out.parents)):
                raise StrettoError(f"{name!r} would lie inside another run")
        party.take()
        switched = trio.Event()
        party.closing.append(switched.wait)  # should the lease be forced from it meanwhile
        try:
            with trio.CancelScope(shield=True):
                out = out or fresh_folder(self.data)
                if resumes:
                    await trio.to_thread.run_sync(self._check_resume, out, protocol, resumes)
                await session.switch_run(Ending("completed"), out, protocol, bool(resumes))
                party.closing.insert(0, lambda: self._close(party, report))
        finally:
            switched.set()
        assert session.run
        conductor = cast(Conductor, session.rack.devices["protocol"])
        conductor.accounted = pumps = self._accounted.setdefault(session.run.path, set())
        try:
            with session.rack.events.listening(lambda event: pumps.add(event.source), "flow"):
                yield report
        except BaseException as error:
            party.job.stop(Ending.by(error))
            raise
        finally:
            await session.access.wind_up(party)

    def _check_resume(self, out: Path, protocol: dict[str, Any], length: int) -> None:
        past = Past.of(out, clients="client" in protocol, events=False)
        if past.length != length:  # or the doses since would be given again
            raise StrettoError(f"the run {past.name} has gone on meanwhile. Resume it again")
        assert self._session.run
        if (
            Path(past.rig).resolve()
            != Path(Run(self._session.run.path).metadata["rig"]["file"]).resolve()
        ):
            raise StrettoError(f"cannot resume: the run used the rig file {past.rig}")

    async def _close(self, party: Party, report: Report) -> None:
        session, recording = self._session, self._session.recording
        assert party.job.ending and recording
        for counter in session.rack.devices.values():
            if isinstance(counter, Counter):
                await counter.stop()
        ending = party.job.ending
        if session.job.ending:
            ending = await session.end_run(ending)
        else:
            try:
                ending = await session.switch_run(ending, self.between_runs())
            except StrettoError as error:  # a rig without a journal must not go on
                ending = await session.end_run(ending)
                session.job.stop(Ending("failed", str(error)))
        if ending.outcome == "completed":
            self._accounted.pop(recording.run.path, None)
        report["outcome"], report["message"] = ending
        report["folder"], report["summary"] = str(recording.run.path), recording.summary
