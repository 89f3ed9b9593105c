"""The rig's process, as the command or program that has started it holds it."""

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NotRequired, Self, TypedDict

from .guardian.backstop import Backstop
from .page import PageSettings
from .questions import Ask, answering
from .system import leave_note, listen_in, private_folder, read_note, signal_name, spawn

PROTOCOL_GONE, PAUSE, CLOSING = 0, 254, 255
"""On the lifeline to the rig's process. Any other byte is the number of a signal."""
REPORT, ENDING = "report.json", "ending.json"


class Serve(TypedDict):
    """The options of `stretto serve`."""

    rig: str
    data: str
    protocols: str
    bind: str
    port: int
    clear_frames: bool
    graphs: list[str]


class Attach(TypedDict):
    """The server to work with, in place of a rig of one's own."""

    address: str
    needs: list[str]
    """The devices, graphs and interlocks that it must have."""


class Charge(TypedDict):
    """What the rig's process is to do."""

    rig: str
    out: str
    resume: bool
    owner: str
    """The name of a session that outlasts faults and Ctrl-C; nothing for one protocol's."""
    serve: NotRequired[Serve]
    attach: NotRequired[Attach]
    page: NotRequired[PageSettings | None]


class Report(TypedDict):
    """What the rig's process leaves behind."""

    outcome: str
    """As in the journal, or "unused" if the protocol ended before it asked for the rig."""
    message: str
    signal: int
    unsafe: str
    folder: str
    summary: str
    winding_up: bool


def blank_report() -> Report:
    return Report(
        outcome="", message="", signal=0, unsafe="", folder="", summary="", winding_up=False
    )


class RigProcess:
    """It makes the rig safe and ends when this process dies. So does its guardian if it dies."""

    def __init__(self, charge: Charge, ask: Ask | None = None) -> None:
        self.signals: list[int] = []
        """Those that this process has been sent. Each gives up the questions that are open."""
        with ExitStack() as stack:
            # Both ends stay open here, so that a signal after the rig's end is no broken pipe.
            far_end, self.lifeline = os.pipe()
            os.set_blocking(self.lifeline, False)
            self._pipe = [far_end, self.lifeline]
            self.folder = folder = stack.enter_context(private_folder())
            stack.enter_context(answering(folder, self.signals, ask))
            self._backstop = backstop = stack.enter_context(Backstop(folder))
            leave_note(Path(folder, "charge.json"), charge)
            handed = [backstop.outlet, *([page["socket"]] if (page := charge.get("page")) else [])]
            with listen_in(folder) as door:
                # In a session of its own, it outlives the terminal and whatever ends this group.
                self._host = spawn(
                    "remote.deputy" if "attach" in charge else "cli.host",
                    *(folder, str(backstop.outlet), str(door.fileno()), str(os.getpid())),
                    stdin=far_end,
                    pass_fds=[*handed, door.fileno()],
                    start_new_session=True,
                )
            for descriptor in handed:
                os.close(descriptor)
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()
        while self._pipe:
            os.close(self._pipe.pop())

    def tell(self, byte: int) -> None:
        if self._pipe:
            with suppress(OSError):
                os.write(self.lifeline, bytes([byte]))

    def pass_on(self, signal: int) -> None:
        self.signals.append(signal)
        self.tell(signal)

    def watch(self, tick: Callable[[], float], stopping: Callable[[], bool]) -> None:
        """Waits for it to end. `tick` passes some time, and says how much."""
        while self._host.poll() is None:
            if self._backstop.overdue(tick(), stopping=stopping()):
                with suppress(OSError):
                    message = "The rig's process does not stop, and is ended. A driver may block."
                    print(message, file=sys.stderr, flush=True)
                self._host.kill()
                self._host.wait()

    def last_words(self) -> Report | None:
        return read_note(Path(self.folder, REPORT))

    def inquest(self) -> tuple[Report, bool]:
        """For one that left none: waits for the guardian. Says whether that gave the alarm."""
        verdict, report = self._backstop.verdict(), blank_report()
        report["outcome"], report["unsafe"] = "crashed", verdict["unsafe"]
        report["message"] = f"the rig's process {fate(self._host.returncode)}."
        return report, verdict["told"]


def fate(status: int) -> str:
    return f"was ended by {signal_name(-status)}" if status < 0 else f"ended with status {status}"
