"""What happened in a run, from its events: steps, pauses and trouble."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

Events = Iterable[tuple[float, str, str, dict[str, Any]]]

COURSE = "step", "step end", "pause", "resume", "start", "end"
TROUBLE = {
    "unsafe": "Not made safe",
    "trip": "Interlock",
    "halt": "Halt",
    "fault": "Fault",
    "failed": "Failed",
    "reaction failed": "Reaction failed",
    "refused": "Refused",
    "skipped dose": "Dose skipped",
    "missed": "Events missed",
    "warning": "Warning",
}
"""The kinds of event, gravest first."""
_MOST_OF_A_KIND = 12


@dataclass
class Stretch:
    """A step or a pause."""

    kind: str
    title: str
    start: float
    end: float | None = None
    """None if it never ended."""


@dataclass
class Trouble:
    kind: str
    source: str
    text: str
    time: float
    """Of the first."""
    count: int = 0


def stretches(events: Events) -> list[Stretch]:
    """From events of the kinds in `COURSE`. An end belongs to the latest step of its title."""
    found: list[Stretch] = []
    under_way: dict[tuple[str, str], list[Stretch]] = {}
    for time, kind, _, data in events:
        key = ("step", str(data.get("title"))) if kind.startswith("step") else ("pause", "")
        if kind in ("start", "end"):
            under_way.clear()
        elif kind == "step" or (kind == "pause" and not under_way.get(key)):
            found.append(Stretch(kind, key[1] or str(data.get("reason", "")), time))
            under_way.setdefault(key, []).append(found[-1])
        elif kind != "pause" and under_way.get(key):
            under_way[key].pop().end = time
    return found


def troubles(events: Events) -> list[Trouble]:
    """From events of the kinds in `TROUBLE`. Repeats are counted, and so are all past a dozen."""
    kinds: dict[str, dict[tuple[str, str], Trouble]] = {kind: {} for kind in TROUBLE}
    for time, kind, source, data in events:
        said = data.get("message") or data.get("error") or data.get("cause")
        text = said or ", ".join(f"{k}: {v}" for k, v in data.items() if not isinstance(v, list))
        key = str(data.get("name", source)), str(text)
        if key not in (seen := kinds[kind]) and len(seen) >= _MOST_OF_A_KIND:
            key = "", "Others, which the journal has"
        seen.setdefault(key, Trouble(TROUBLE[kind], *key, time)).count += 1
    return [trouble for seen in kinds.values() for trouble in seen.values()]
