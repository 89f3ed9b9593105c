"""The rig's events, as lines of the page's log."""

import re
from typing import Any, NamedTuple

from ...acquisition.report.story import TROUBLE
from ...devices import Event

_TONES = {
    **dict.fromkeys(TROUBLE, "bad"),
    **dict.fromkeys(("warning", "refused", "missed", "spoiled", "pause", "stopped"), "warn"),
    **dict.fromkeys(("set", "command", "step", "resume", "measurement", "note", "answer"), ""),
    **dict.fromkeys(("start", "end", "join", "leave", "lease", "clip", "scan end", "queue"), ""),
}
KINDS = tuple(_TONES)
_PLAIN = {
    "start": "run begun",
    "end": "run ended",
    "join": "joined",
    "leave": "left",
    "warning": "",
    "refused": "",
}
_LONGEST, _LINES = 600, 300


class Line(NamedTuple):
    number: int
    time: float
    source: str
    text: str
    who: str
    tone: str
    topic: str
    """A line replaces the last of its topic, so that a control loop cannot flood the log."""


class Log:
    """The newest lines."""

    def __init__(self) -> None:
        self._lines: dict[str, Line] = {}

    def add(self, line: Line) -> None:
        self._lines.pop(line.topic, None)
        self._lines[line.topic] = line
        if len(self._lines) > _LINES:
            del self._lines[next(iter(self._lines))]

    def after(self, number: int) -> list[Line]:
        return [line for line in self._lines.values() if line.number > number]


def line_of(event: Event) -> Line:
    who = str(event.data.get("caller") or event.data.get("who") or "").partition("/")[0]
    text = for_people(_text(event.kind, event.data).replace(f"{event.source}: ", "", 1)[:_LONGEST])
    frequent = event.kind in ("set", "clip")
    topic = f"{event.source} {who} {event.time // 10}" if frequent else str(event.number)
    return Line(event.number, event.time, event.source, text, who, _TONES[event.kind], topic)


def for_people(message: str) -> str:
    """Without the advice on what to type in Python, for which the page has buttons."""
    return re.sub(r"\s*`await rig\..*", "", message)


def _text(kind: str, data: dict[str, Any]) -> str:
    if kind == "set":
        value = f"{value:.6g}" if type(value := data["value"]) is float else value  # or a choice
        return f"set to {value} {data['unit'] or ''}".rstrip()
    if kind == "command":
        given = data.get("arguments", {}).values()
        return ", ".join(str(each) for each in given if type(each) in (str, int, float))
    if kind == "measurement":
        return f"{data.get('label')}: {data.get('count')} landings"
    if kind == "clip":
        return f"saved a clip of frame {data.get('frame')} in {data.get('file')}"
    if kind == "missed":
        return f"{data.get('reaction')} has missed {data.get('count')}: {data.get('why')}"
    if kind == "spoiled":
        return f"frames do not count: {data.get('cause')}"
    if kind == "queue":
        return " ".join(str(data[key]) for key in ("action", "number") if data.get(key))
    if kind == "lease":
        return "takes control" if data.get("held") else "gives up control"
    keys = "message", "error", "cause", "title", "text", "reason", "outcome", "role"
    said = next((data[key] for key in keys if data.get(key)), None)
    said = said or ", ".join(f"{key}: {value}" for key, value in data.items() if value)
    return ": ".join(filter(None, (_PLAIN.get(kind, kind), str(said))))
