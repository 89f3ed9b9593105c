"""What a dry run has found out, and how that reads."""

import inspect
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field

from ...devices import Event

_SHOWN = 20
# Bytes in the journal and the CSV, as in runs of the simulated rig.
_FRAME, _LANDING, _EVENT = 50, 6000, 170


@dataclass
class Report:
    """Twins fill it in as they go. `str` gives it as lines of plain text."""

    protocol: str
    now: Callable[[], float] = float
    seconds: float = 0.0
    failure: str = ""
    """The error with which the protocol ended."""
    endless: str = ""
    """Why it was given up."""
    volumes: dict[str, tuple[float, float]] = field(default_factory=dict[str, tuple[float, float]])
    """By pump, the µL that went out, and its budget."""
    frames: int = 0
    recorded: int = 0
    recorded_bytes: int = 0
    landings: int = 0
    events: int = 0
    measurements: int = 0
    breaches: dict[str, list[str]] = field(default_factory=dict[str, list[str]])
    """The ways in which each limit, budget or interlock would be broken."""
    warnings: dict[str, None] = field(default_factory=dict[str, None])
    assumptions: dict[str, None] = field(default_factory=dict[str, None])

    @property
    def passed(self) -> bool:
        return not (self.failure or self.endless or self.breaches)

    @property
    def disk_bytes(self) -> int:
        kept = self.frames * _FRAME + self.landings * _LANDING + self.events * _EVENT
        return self.recorded_bytes + kept + 100_000

    def breach(self, of: str, text: str) -> None:
        frame = inspect.currentframe()
        while frame and frame.f_code.co_filename != self.protocol:
            frame = frame.f_back
        line = f", line {frame.f_lineno}" if frame else ""
        self.breaches.setdefault(of, []).append(f"{text} (at {clock(self.now())}{line})")

    def assume(self, text: str) -> None:
        self.assumptions[text] = None

    def hear(self, event: Event) -> None:
        self.events += 1
        if event.kind == "trip":
            name, cause = event.data["name"], event.data["cause"]
            self.breach(f"trip {name}", f"{name!r} trips: {cause}")
        elif event.kind == "refused" and "by the interlock" in event.data["error"]:
            self.breach(f"interlock {event.source}", event.data["error"])
        elif event.kind == "warning":
            self.warnings[f"{event.source}: {event.data.get('message')}"] = None
        elif event.kind == "measurement":
            self.measurements += 1
        elif event.kind == "recording":
            self.recorded += event.data["frames"]
            self.recorded_bytes += event.data["bytes"]

    def __str__(self) -> str:
        outcome = self.failure and f"it would fail: {self.failure}"
        outcome = outcome or (self.endless and f"it may never end: {self.endless}")
        if not outcome:
            outcome = "it would complete" if self.passed else "it would be stopped by what follows"
        least = "at least " if self.failure or self.endless else ""
        volumes = [
            f"{name}: {least}{used:,.1f} µL of its budget of {budget:,.6g} µL"
            for name, (used, budget) in self.volumes.items()
        ]
        broken = [
            first + f", and {len(more):,} more like it" * bool(more)
            for first, *more in self.breaches.values()
        ]
        measured = f", in {self.measurements:,} measurement{'s' * (self.measurements != 1)}"
        sections = {
            "Outcome": [outcome],
            "Would break": broken or [f"no limit, budget or interlock{' so far' * bool(least)}"],
            "Duration": [least + clock(self.seconds)],
            "Volume": volumes or ["none, as the rig has no pump"],
            "Disk": [f"{least or 'about '}{size(self.disk_bytes)} ({self.recorded:,} frames)"],
            "Landings": [f"{self.landings:,}{measured * bool(self.measurements)}"],
            "Warning": list(self.warnings),
            "Assumed": list(self.assumptions),
        }
        lines: list[str] = []
        for label, items in sections.items():
            rest = [f"and {len(items) - _SHOWN:,} more"] * (len(items) > _SHOWN)
            if text := textwrap.indent("\n".join(items[:_SHOWN] + rest), " " * 13):
                lines.append(f"{label:<13}{text.lstrip()}")
        return "\n".join(lines)


def clock(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60} h " * (minutes >= 60) + f"{minutes % 60} min {rest} s"


def size(count: float) -> str:
    units = ("B", "kB", "MB", "GB", "TB")
    power = min((len(str(int(count * 1.0006))) - 1) // 3, len(units) - 1)
    return f"{count / 1000**power:.3g} {units[power]}"
