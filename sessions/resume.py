"""A run that is to go on: how it was started, and the check that nothing has changed since."""

import os
from pathlib import Path
from typing import Any

from ..acquisition.runs import open_run, refuse_resuming
from ..control.protocols import History, fingerprint, refuse_changed_files
from ..devices import StrettoError
from .protocol_file import ProtocolFile


class Resumption:
    """Reads the run, and refuses one that has completed or is still being written."""

    def __init__(self, path: Path) -> None:
        self.run = run = open_run(path)
        refuse_resuming(run)
        metadata = run.metadata
        self._about: dict[str, Any] = metadata.get("protocol") or {}
        if "options" not in self._about:
            raise StrettoError(f"{path} was not made by `stretto run`, so it has no protocol")
        if "client" in self._about:  # whose paths and options must start nothing here
            raise StrettoError(f"{path} was run from a client, so its protocol is not here")
        self.folder = Path(self._about["folder"])
        self.protocol = Path(self._about["name"])
        self.options: list[str] = self._about["options"]
        self.rig = None if self._about["simulated"] else Path(metadata["rig"]["file"])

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

    def check(self, file: ProtocolFile, arguments: dict[str, Any]) -> History:
        """Gives what the earlier attempts have done, if this is the same protocol."""
        if file.source != self._about["source"]:
            raise StrettoError(
                f"cannot resume: {file.path} has changed since the run began. The run has the "
                "source that it used, in its metadata"
            )
        if fingerprint(sorted(arguments.items())) != self._about["fingerprint"]:
            raise StrettoError(
                f"cannot resume with other arguments than the run's: {self._about['arguments']}"
            )
        history = History(self.run.events_of(*History.KINDS))
        refuse_changed_files(history.inputs)
        if not history.whole:
            raise StrettoError(
                "cannot resume: outside its steps, the protocol had made more calls than the "
                "journal keeps, or one whose result it cannot. Put those into steps"
            )
        return history

    def preface(self) -> str:
        outcome, why = self.run.outcome, self.run.message.strip().rpartition("\n")[2][-200:]
        ending = f"was {outcome}" if outcome == "interrupted" else outcome
        return f"The run {self.run.path.name} {ending}{f' ({why})' * bool(why)}."
