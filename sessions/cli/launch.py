"""Starts the rig's process and the protocol's, sees both to their end, and reports."""

import math
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from ..hosting.process import PAUSE, PROTOCOL_GONE, Attach, Charge, Report, RigProcess, Serve, fate
from ..page import PageSettings
from ..system import ignore_signals, on_signals, on_suspend, signal_too, signals_held, spawn
from .exits import FAILED, UNSAFE, complain, how_to_resume, say

_TICK = 0.02
_PATIENCE = 5.0
"""Seconds for the `finally` of a protocol that was stopped. The rig is safe meanwhile."""


def launch(
    protocol: Path,
    options: Sequence[str],
    rig: Path | None,
    out: Path | None,
    resume: bool = False,
    attach: Attach | None = None,
    page: PageSettings | None = None,
) -> int:
    """Runs a protocol and returns the exit status."""
    charge = Charge(rig=str(rig or ""), out=str(out or ""), resume=resume, owner="", page=page)
    if attach:
        charge["attach"] = attach
    with signals_held():
        process = RigProcess(charge)
        on_signals(process.pass_on)
    with process:
        on_suspend(None)
        simulated = "simulated" * (rig is None and attach is None)
        runner = spawn(
            "cli.runner",
            *(process.folder, process.lifeline, str(os.getpid()), simulated),
            *(str(protocol), *options),
        )
        on_suspend(lambda: process.tell(PAUSE))
        _watch(process, runner)
        report = process.last_words()
        _see_off(runner, report, process.signals)
        ignore_signals()
        if runner.returncode < 0 and sys.stdout.isatty():
            say("\r\x1b[K", end="")  # a protocol that was killed leaves its progress line behind
        report, told = (report, False) if report else process.inquest()
    return conclude(report, runner.returncode, told, resumable=not attach)


def attaching(server: str | None, rig: Path | None) -> Attach | None:
    """With a server, a rig file only lists what that must have."""
    needs: list[str] = []
    if server and rig:
        from ..loading.rig_tables import RigTables

        needs = RigTables(rig).names()
    return Attach(address=server, needs=needs) if server else None


def serve(rig: Path | None, settings: Serve, page: PageSettings | None = None) -> int:
    """Serves a rig until a signal comes, and returns the exit status."""

    def tick() -> float:
        time.sleep(5 * _TICK)
        return 5 * _TICK

    charge = Charge(
        rig=str(rig or ""), out="", resume=False, owner="server", serve=settings, page=page
    )
    with signals_held():
        process = RigProcess(charge)
        on_signals(process.pass_on)
    with process:
        on_suspend(None)
        process.watch(tick, lambda: bool(process.signals))
        ignore_signals()
        report, told = (last, False) if (last := process.last_words()) else process.inquest()
    status = conclude(report, 0, told)
    return 0 if status > 128 else status  # a signal is how a server is meant to end


def _watch(process: RigProcess, runner: subprocess.Popen[bytes]) -> None:
    relayed = told = False
    settled = time.monotonic() + 2

    def tick() -> float:
        nonlocal relayed, told
        if runner.poll() is not None and not told:
            process.tell(PROTOCOL_GONE)
            told = True
        elif process.signals and not relayed:
            signal_too(runner, process.signals[0])
            relayed = True
        elif told or relayed or time.monotonic() < settled:
            time.sleep(_TICK)
        else:  # A long run should cost next to nothing. Signals reach the rig without this.
            time.sleep(5 * _TICK)
            return 5 * _TICK
        return _TICK

    process.watch(tick, lambda: bool(process.signals))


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


def conclude(report: Report, runner: int = 0, told: bool = False, resumable: bool = False) -> int:
    """Prints how a session ended, and returns the exit status. The guardian may have `told`."""
    if report["folder"]:
        if not told:
            say(f"\n{report['summary']}".rstrip("\n") + f"\nThe run is in {report['folder']}")
        if resumable and report["outcome"] in ("interrupted", "crashed"):
            say(how_to_resume(report["folder"]))
    status = 0
    if report["outcome"] == "interrupted":
        safe = " The rig is safe." if report["folder"] and not report["unsafe"] else ""
        say(f"{report['message']}{safe}", sys.stderr)
        status = 128 + report["signal"]
    elif report["outcome"] in ("failed", "crashed"):
        complain(report["message"])
        status = FAILED
    elif report["outcome"] == "unused":
        if runner < 0:
            complain(f"the protocol's process {fate(runner)}")
        status = runner if runner >= 0 else FAILED
    if report["unsafe"] and not told:
        complain(report["unsafe"], "DANGER")
    return UNSAFE if report["unsafe"] else status
