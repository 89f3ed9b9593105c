"""Starts the rig's process and the protocol's, sees both to their end, and reports."""

import math
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from ..guardian.backstop import Backstop
from ..guardian.orders import Verdict
from ..questions import answering
from ..system import ignore_signals, on_signals, private_folder, read_note, signal_name, spawn
from .exits import FAILED, UNSAFE, complain, say

PROTOCOL_GONE = 0
"""On the lifeline to the rig's process. Any other byte is the number of a signal."""
_TICK = 0.02
_PATIENCE = 5.0
"""Seconds for the `finally` of a protocol that was stopped. The rig is safe meanwhile."""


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


def launch(protocol: Path, options: Sequence[str], rig: Path | None, out: Path | None) -> int:
    """Runs a protocol and returns the exit status."""
    signals: list[int] = []
    # Both ends stay open here, so that a signal after the rig's end is no broken pipe.
    lifeline_out, lifeline = os.pipe()

    def tell_rig(byte: int) -> None:
        with suppress(OSError):
            os.write(lifeline, bytes([byte]))

    def stop(number: int) -> None:
        signals.append(number)
        tell_rig(number)

    os.set_blocking(lifeline, False)
    on_signals(stop)
    with private_folder() as folder, answering(folder, signals), Backstop(folder) as backstop:
        # In a session of its own, the rig outlives the terminal and whatever ends this group.
        host = spawn(
            "cli.host",
            *(folder, str(backstop.outlet), str(os.getpid()), str(rig or ""), str(out or "")),
            stdin=lifeline_out,
            pass_fds=[backstop.outlet],
            start_new_session=True,
        )
        os.close(backstop.outlet)
        runner = spawn(
            "cli.runner",
            *(folder, str(lifeline), str(os.getpid()), "simulated" * (rig is None)),
            *(str(protocol), *options),
            pass_fds=[lifeline],
        )
        _watch(host, runner, backstop, signals, lambda: tell_rig(PROTOCOL_GONE))
        report: Report | None = read_note(Path(folder, "report.json"))
        _see_off(runner, report, signals)
        ignore_signals()
        if runner.returncode < 0 and sys.stdout.isatty():
            say("\r\x1b[K", end="")  # a protocol that was killed leaves its progress line behind
        if report is None:
            return _conclude_death(backstop.verdict(), host.returncode)
    return _conclude(report, runner.returncode)


def _watch(
    host: subprocess.Popen[bytes],
    runner: subprocess.Popen[bytes],
    backstop: Backstop,
    signals: list[int],
    gone: Callable[[], None],
) -> None:
    """Waits for the rig's process to end."""
    relayed = told = False
    while host.poll() is None:
        if backstop.overdue(_TICK, stopping=bool(signals)):
            say("The rig's process does not stop, and is ended. A driver may block.", sys.stderr)
            host.kill()
            host.wait()
        if runner.poll() is not None and not told:
            gone()
            told = True
        elif signals and not relayed:
            runner.send_signal(signals[0])  # it may have been sent to this process alone
            relayed = True
        else:
            time.sleep(_TICK)


def _see_off(runner: subprocess.Popen[bytes], report: Report | None, signals: list[int]) -> None:
    """Ends the protocol's process: at once if it is stuck, or if another signal comes."""
    patience, before = 0.0, len(signals)
    if report and report["outcome"] == "completed" and not signals:
        patience = math.inf  # for its own threads and exit handlers
    elif report and report["winding_up"]:
        patience = _PATIENCE
    deadline = time.monotonic() + patience
    while runner.poll() is None and time.monotonic() < deadline and len(signals) == before:
        time.sleep(_TICK)
    runner.kill()
    runner.wait()


def _conclude_death(verdict: Verdict, host: int) -> int:
    complain(f"the rig's process {_fate(host)}.")
    if verdict["unsafe"] and not verdict["told"]:
        complain(verdict["unsafe"], "DANGER")
    return UNSAFE if verdict["unsafe"] else FAILED


def _conclude(report: Report, runner: int) -> int:
    if report["folder"]:
        say(f"\n{report['summary']}\nThe run is in {report['folder']}")
    status = 0
    if report["outcome"] == "interrupted":
        safe = " The rig is safe." if report["folder"] and not report["unsafe"] else ""
        say(f"{report['message']}{safe}", sys.stderr)
        status = 128 + report["signal"]
    elif report["outcome"] == "failed":
        complain(report["message"])
        status = FAILED
    elif report["outcome"] == "unused":
        if runner < 0:
            complain(f"the protocol's process {_fate(runner)}")
        status = runner if runner >= 0 else FAILED
    if report["unsafe"]:
        complain(report["unsafe"], "DANGER")
        return UNSAFE
    return status


def _fate(status: int) -> str:
    return f"was ended by {signal_name(-status)}" if status < 0 else f"ended with status {status}"
