"""A run that is to go on: how it was started, and the check that nothing has changed since."""

import os
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import msgspec
import trio

from ...acquisition.runs import open_run, refuse_resuming
from ...control.protocols import History, Playback, fingerprint, refuse_changed_files
from ...devices import Event, StrettoError, ungrouped
from ..system import private_folder
from .protocol_file import ProtocolFile

_NOT_RESUMED = "Not resumed: "


class Past(msgspec.Struct):
    """All that a resume needs of a run. A server sends it to the client that has the protocol."""

    name: str
    outcome: str
    message: str
    """Both are those of the last attempt that got past its questions."""
    about: dict[str, Any]
    rig: str
    length: int
    """The number of its next event, which tells whether it has gone on since."""
    events: list[Event]

    @classmethod
    def of(cls, path: Path, clients: bool = False, events: bool = True) -> Self:
        """Refuses a run that has completed, is being written, or was not started in this way."""
        refuse_resuming(run := open_run(path))
        metadata = run.metadata
        about: dict[str, Any] = metadata.get("protocol") or {}
        if "options" not in about:
            raise StrettoError(f"{path} was not made by `stretto run`, so it has no protocol")
        if "client" in about and not clients:  # whose paths and options must start nothing here
            raise StrettoError(f"{path} was run from a client: resume it there, with --server")
        if clients and "client" not in about:
            raise StrettoError(f"{path} was run by the queue, or on the server: resume it there")
        rig, length = metadata["rig"]["file"], run.continuation[0]
        history = run.events_of(*History.KINDS) if events else []
        endings = [(each["outcome"], each["message"] or "") for each in metadata.get("resumed", [])]
        endings.append((run.outcome, run.message))
        while endings[1:] and endings[-1][1].startswith(_NOT_RESUMED):
            endings.pop()
        return cls(run.path.name, *endings[-1], about, rig, length, history)

    def check(self, file: ProtocolFile, arguments: dict[str, Any]) -> History:
        """Gives what the earlier attempts have done, if this is the same protocol."""
        if file.source != self.about["source"]:
            raise StrettoError(
                f"cannot resume: {file.path} has changed since the run began. The run has the "
                "source that it used, in its metadata"
            )
        if fingerprint(sorted(arguments.items())) != self.about["fingerprint"]:
            raise StrettoError(
                f"cannot resume with other arguments than the run's: {self.about['arguments']}"
            )
        history = History(self.events)
        refuse_changed_files(history.inputs)
        if not history.whole:
            raise StrettoError(
                "cannot resume: outside its steps, the protocol had made more calls than the "
                "journal keeps, or one whose result it cannot. Put those into steps"
            )
        return history

    def preface(self) -> str:
        why = self.message.strip().rpartition("\n")[2][-200:]
        ending = f"was {self.outcome}" if self.outcome == "interrupted" else self.outcome
        return f"The run {self.name} {ending}{f' ({why})' * bool(why)}."


async def confirm(link: Playback, preface: str) -> None:
    """Puts a resume's questions and restores the rig, or raises."""
    try:
        if not await link.recovery.confirm_and_restore(preface):
            raise StrettoError("the answer was no.")
    except StrettoError as error:
        raise StrettoError(f"{_NOT_RESUMED}{error}") from None


def past_at(path: Path) -> Past:
    """From a run's folder, or from the file of `fetched_past`."""
    return msgspec.msgpack.decode(path.read_bytes(), type=Past) if path.is_file() else Past.of(path)


@contextmanager
def fetched_past(server: str, run: str) -> Generator[Path]:
    """A file that brings the past of a server's run to the protocol's process."""
    from ..remote import connect

    async def fetch() -> Past:
        async with connect(server, on_warning=lambda _: None) as rig:
            return await rig.runs.past(run)

    with ungrouped():
        past = trio.run(fetch)
    with private_folder() as folder:
        (file := Path(folder, "past")).write_bytes(msgspec.msgpack.encode(past))
        yield file


class Resumption:
    """How a run on this computer was started."""

    def __init__(self, path: Path) -> None:
        past, self.path = Past.of(path, events=False), path.absolute()
        self.folder = Path(past.about["folder"])
        self.protocol = Path(past.about["name"])
        self.options: list[str] = past.about["options"]
        self.rig = None if past.about["simulated"] else Path(past.rig)

    def enter(self, protocol: Path | None, rig: Path | None) -> None:
        """Moves to the folder in which the run began, where its relative paths hold."""
        for given, own in ((protocol, self.protocol), (rig, self.rig)):
            if given and given.resolve() != (own and (self.folder / own).resolve()):
                raise StrettoError(
                    f"cannot resume with {given}: the run used {own or 'the simulated rig'}"
                )
        try:
            os.chdir(self.folder)
        except OSError as error:
            raise StrettoError(f"cannot resume in {self.folder}: {error.strerror}") from None
