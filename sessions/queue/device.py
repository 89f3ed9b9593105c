"""`rig.queue`: runs installed protocols one after another, with control of the rig."""

import math
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable
from contextlib import asynccontextmanager
from copy import copy
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import trio

from ...acquisition.runs import is_run
from ...acquisition.runs.opening import timestamp
from ...control.protocols import Ending
from ...devices import Device, Event, Reading, StateError, StrettoError, caller, command, stream
from ..resume import Resumption
from .agenda import Agenda, Entry, Store
from .attempt import Attempt
from .catalogue import Catalogue, as_options
from .files import changed
from .output import OUTPUT, Tail, last_lines

if TYPE_CHECKING:
    from ..session import Session

_watch = command(passive=True, quiet=True, timeout=math.inf, needs="watch")
_control = command(passive=True, timeout=math.inf, needs="control")
_stop = command(stops=True, timeout=math.inf, needs="control")
_REVIEW = 0.1
"""Seconds between two looks at the keys with which entries were queued."""


class Queue(Device):
    """The protocols that the server is to run by itself."""

    family = "queue"
    states = resting = ("ready", "running", "held")
    guarded = False

    def __init__(self, session: "Session") -> None:
        super().__init__()
        assert session.serving
        self.entries = Reading[list[dict[str, Any]]](value=[])
        self.reason = Reading[str](value="")
        """Why the next entry does not start."""
        self.question = Reading[str](value="")
        """What the running entry has asked, while it waits for the answer."""
        self._session, rig = session, session.serving.settings["rig"]
        self._rig = Path(rig).resolve() if rig else None
        self._data, self._keyring = session.serving.data, session.serving.door.keyring
        self._catalogue = Catalogue(Path(session.serving.settings["protocols"]), self._data)
        self._agenda = Agenda()
        self._store: Store | None = None
        self._attempt: Attempt | None = None
        self._asked: list[str] = []
        self._saving, self._news = trio.Lock(), trio.Event()

    @_watch
    async def protocols(self) -> list[dict[str, Any]]:
        """The installed protocols, with their help and arguments."""
        return await self._catalogue.protocols()

    @_watch
    async def sheets(self) -> list[str]:
        """The CSV files that lie beside the protocols."""
        return await self._catalogue.sheets()

    @_control
    async def rehearse(self, protocol: str, /, *options: str, **arguments: Any) -> dict[str, Any]:
        """A dry run of what `add` would queue: whether it has `passed`, and its `report`."""
        name, spelt = await self._catalogue.find(protocol), as_options(options, arguments)
        await self._check(name, spelt)
        return await self._catalogue.rehearse(name, spelt, str(self._rig or ""))

    @_control
    async def add(self, protocol: str, /, *options: str, **arguments: Any) -> int:
        """Checks a protocol's arguments and files, queues it, and returns the entry's number."""
        name, spelt = await self._catalogue.find(protocol), as_options(options, arguments)
        checked = await self._check(name, spelt)
        async with self._changing():
            entry = self._agenda.add(
                protocol=name, options=spelt, by=self._who(), queued=timestamp(), **checked
            )
            entry.credential = self._credential()
        self._tell("add", entry)
        return entry.number

    @_control
    async def remove(self, number: int) -> None:
        """Takes an entry that is not running off the list. Its run stays."""
        async with self._changing():
            self._agenda.remove(entry := self._agenda.find(number))
        self._tell("remove", entry)

    @_stop
    async def hold(self) -> None:
        """Lets the running entry finish, and starts no other until `start`."""
        self._hold(f"{self._who()} has held it")
        await self._save()

    @_control
    async def start(self) -> None:
        """Goes on with the waiting entries, after a hold, a failure, an abort or a restart."""
        self._refuse_if_tripped()
        async with self._changing():
            self._agenda.held = ""
        self._tell("start")

    @_control
    async def retry(self, number: int) -> None:
        """Puts an entry that did not complete first, and starts the queue.

        It goes on from its last finished step, once somebody has confirmed that.
        """
        self._refuse_if_tripped()
        entry = self._retriable(number)
        if resumes := bool(entry.run) and is_run(self._data / entry.run):
            await trio.to_thread.run_sync(self._refuse_resuming, entry)
        checked = None if resumes else await self._check(entry.protocol, entry.options)
        async with self._changing():
            self._agenda.put_first(entry := self._retriable(number))
            self._agenda.held, entry.credential = "", self._credential()
            if checked:
                entry.run, entry.files, entry.arguments = "", checked["files"], checked["arguments"]
        self._tell("retry", entry)

    @_stop
    async def pause(self) -> None:
        """Pauses the running entry: the pumps stop and the light goes out."""
        await (await self._conductor()).pause(f"by {self._who()}")

    @_control
    async def resume(self) -> None:
        """Ends that pause."""
        await (await self._conductor()).resume()

    @_stop
    async def abort(self, number: int | None = None) -> None:
        """Ends the running entry, if it is that one. The rig is made safe, and the queue holds."""
        attempt = self._running()
        if number is not None and self._agenda.find(number) is not attempt.entry:
            raise StateError(f"it is {attempt.entry} that is running, not {number}")
        if attempt.party.job.ending:
            attempt.party.job.interrupt()  # it may be rinsing after a fault
        attempt.party.job.stop(Ending("interrupted", f"Aborted by {self._who()}."))
        self._hold(f"{self._who()} has aborted {attempt.entry}")
        await attempt.over.wait()

    @_watch
    async def output(self, number: int) -> list[str]:
        """The last lines that an entry has printed."""
        file, _ = self._output_of(self._agenda.find(number))
        return await trio.to_thread.run_sync(last_lines, file) if file else []

    @stream(passive=True, quiet=True, needs="watch")
    @asynccontextmanager
    async def follow(self, number: int) -> AsyncGenerator[AsyncIterable[str]]:
        """Yields in pieces all that an entry has printed and will print, until it has ended."""
        self._agenda.find(number)
        yield Tail(lambda: self._output_of(self._agenda.find(number)))

    async def connect(self) -> None:
        self._store = await trio.to_thread.run_sync(Store, self._data)
        self._agenda = await trio.to_thread.run_sync(self._store.load)
        self._show()

    async def run(self) -> None:
        if self.gate.ask:
            self.gate.ask = partial(self._ask, self.gate.ask)
        with self.events.listening(self._hear, "lease", "trip", "halt"):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._follow_keys)
                while True:
                    self._news = trio.Event()
                    self._show()
                    if self._next():
                        await self._run_next()
                    else:
                        await self._news.wait()

    async def close(self) -> None:
        if self._store:
            self._store.close()

    def _next(self) -> Entry | None:
        session, agenda = self._session, self._agenda
        busy = agenda.held or session.access.holder.value or session.job.ending
        if agenda.waiting and not (busy or self._saving.locked() or self._revoked()):
            return agenda.waiting[0]

    async def _run_next(self) -> None:
        async with self._session.access.admit("queue", "control", lasting=False) as party:
            if not (entry := self._next()):
                return
            party.take()
            party.unattended = True
            entry.state = "running"
            folder = self._catalogue.folder
            self._attempt = attempt = Attempt(self._session, party, entry, folder, self._save)
            party.job.stop(ending := await attempt.make())
        if not is_run(self._data / entry.run):
            entry.run = ""
        self._agenda.end(entry, *ending)
        self._attempt = None
        attempt.over.set()
        await self._announce_end(entry)

    async def _announce_end(self, *entries: Entry) -> None:
        for entry in entries:
            self._tell("end", entry, by=self.name)
        try:
            await self._save()
        except StrettoError as error:
            self._hold(str(error))

    async def _follow_keys(self) -> None:
        """What was queued with a key that may no longer control does not go on in its name."""
        ending = Ending("interrupted", "The key with which it was queued has been revoked.")
        while True:
            await trio.sleep(_REVIEW)
            if not self._revoked():
                continue
            async with self._saving:
                revoked = self._revoked()
                if self._attempt and self._attempt.entry in revoked:
                    self._attempt.party.job.stop(ending)
                for entry in (waiting := [each for each in revoked if each.state == "waiting"]):
                    self._agenda.end(entry, *ending)
            await self._announce_end(*waiting)

    def _revoked(self) -> list[Entry]:
        entries = [entry for entry in self._agenda.entries if entry.credential and not entry.ended]
        grants = map(self._keyring.find, {entry.credential for entry in entries})
        allowed = {grant.key for grant in grants if grant and grant.role == "control"}
        return [entry for entry in entries if entry.credential not in allowed]

    async def _ask(self, ask: Callable[[str], Awaitable[str]], text: str) -> str:
        """Lets those who only watch, too, see why an entry stands still."""
        if not (self._attempt and caller.get().within(self._attempt.party.job)):
            return await ask(text)
        self._asked.append(text)
        self.question.update(self._asked[0])
        try:
            return await ask(text)
        finally:
            self._asked.remove(text)
            self.question.update(next(iter(self._asked), ""))

    def _hear(self, event: Event) -> None:
        if event.kind != "lease" and self._agenda.waiting and not self._agenda.held:
            self._hold("the rig has been stopped")  # or a reset would start the next at once
        self._news.set()

    def _hold(self, why: str) -> None:
        self._agenda.held = why
        self._tell("hold")

    def _tell(self, action: str, entry: Entry | None = None, by: str = "") -> None:
        about = entry.shown() if entry else {"reason": self._agenda.held}
        self._show()
        self.events.emit("queue", self.name, action=action, who=by or self._who(), **about)

    def _show(self) -> None:
        agenda, holder = self._agenda, self._session.access.holder.value
        waits = holder and agenda.waiting and not self._attempt
        # Not by `update`, which would put the whole list into the journal at each change.
        self.entries.value = [entry.shown() for entry in agenda.entries]
        self.reason.update(agenda.held or (f"{holder} has control" if waits else ""))
        self.enter("running" if self._attempt else "held" if agenda.held else "ready")

    @asynccontextmanager
    async def _changing(self) -> AsyncGenerator[None]:
        """What the block does to the entries that are not running is saved, or taken back."""
        agenda = self._agenda
        async with self._saving:
            idle = [(e, copy(e)) for e in agenda.entries if e.state != "running"]
            entries, held = [*agenda.entries], agenda.held
            yield
            try:
                await self._write()
            except StrettoError:
                before = {id(entry): former for entry, former in idle}
                agenda.entries = [before.get(id(entry), entry) for entry in entries]
                agenda.held = agenda.held or held
                raise

    async def _save(self) -> None:
        async with self._saving:
            self._show()
            await self._write()

    async def _write(self) -> None:
        assert self._store
        try:
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(self._store.save, msgspec.json.encode(self._agenda))
        finally:
            self._news.set()

    async def _check(self, name: str, options: list[str]) -> Any:
        return await self._catalogue.check(name, options, self._session.rack.devices)

    def _who(self) -> str:
        return (self._session.access.party_of(caller.get()) or caller.get()).name

    def _credential(self) -> str:
        party = self._session.access.party_of(caller.get())
        return party.credential if party else ""

    def _running(self) -> Attempt:
        if not self._attempt:
            raise StateError("no entry is running")
        return self._attempt

    async def _conductor(self) -> Any:
        await (attempt := self._running()).under_way.wait()
        if attempt.party.job.ending:
            raise StateError(f"{attempt.entry} has ended")
        return self._session.rack.devices["protocol"]

    def _output_of(self, entry: Entry) -> tuple[Path | None, bool]:
        return self._data / entry.run / OUTPUT if entry.run else None, entry.ended

    def _retriable(self, number: int) -> Entry:
        if not (entry := self._agenda.find(number)).ended or entry.state == "completed":
            raise StateError(f"{entry} is {entry.state}, so there is nothing to retry")
        return entry

    def _refuse_if_tripped(self) -> None:
        if trips := self._session.safety.trips.value:
            raise StateError(f"refused until `rig.safety.reset()`: {', '.join(trips)} has tripped")

    def _refuse_resuming(self, entry: Entry) -> None:
        if names := changed(entry.files):
            raise StrettoError(f"cannot resume: {', '.join(names)} changed since it was queued")
        used = Resumption(self._data / entry.run).rig
        if (used and used.resolve()) != self._rig:
            raise StrettoError(f"cannot resume: the run used {used or 'the simulated rig'}")
