"""The rig's process, as the command or program that has started it holds it."""

import os
import socket
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NotRequired, Self, TypedDict

from ..guardian.backstop import Backstop
from ..page import PageSettings
from ..system import (
    Door,
    leave_note,
    lifeline,
    private_folder,
    read_note,
    reserve_note,
    signal_name,
    socket_address,
    spawn,
)
from .questions import Ask, answering

PROTOCOL_GONE, PAUSE, CLOSING = 0, 254, 255
"""On the lifeline to the rig's process. Any other byte is the number of a signal."""
CHARGE, REPORT, ENDING, RUN = "charge.json", "report.json", "ending.json", "run.json"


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
            far_end, self.lifeline = map(stack.enter_context, lifeline())
            self.folder = folder = _prepare(stack, charge)
            stack.enter_context(answering(folder, self.signals, ask))
            self._backstop = backstop = stack.enter_context(Backstop(folder))
            page = charge.get("page")
            site = [stack.enter_context(socket.socket(fileno=page["socket"]))] if page else []
            with Door(socket_address(folder)) as door, backstop.outlet:
                self._host = spawn(
                    "remote.deputy" if "attach" in charge else "hosting.host",
                    *(backstop.outlet, folder, door.socket, far_end, str(os.getpid())),
                    sockets=site,
                    apart=True,
                )
            for listener in site:
                listener.close()
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def tell(self, byte: int) -> None:
        with suppress(OSError, ValueError):  # it has been closed
            self.lifeline.write(bytes([byte]))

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
        report["folder"] = read_note(Path(self.folder, RUN)) or ""
        return report, verdict["told"]


def _prepare(stack: ExitStack, charge: Charge) -> str:
    """The folder in which the processes leave each other notes."""
    try:
        folder = stack.enter_context(private_folder())
        leave_note(Path(folder, CHARGE), charge)
        for name in REPORT, ENDING:
            reserve_note(Path(folder, name))
    except OSError as error:
        from ...devices import StrettoError

        raise StrettoError(
            f"Cannot write in the temporary folder: {error}. Make room, or set TMPDIR to another."
        ) from None
    return folder


def ending_in(folder: str) -> tuple[Any, str]:
    """The outcome and the message that go with CLOSING."""
    return read_note(Path(folder, ENDING)) or ("interrupted", "")


def fate(status: int) -> str:
    if status < 0:
        return f"was ended by {signal_name(-status)}"
    return f"ended with status {status if status < 256 else hex(status)}"  # as Windows lists them
