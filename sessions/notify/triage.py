"""Decides which of a rig's events are worth a message, and when that goes."""

import math
from collections.abc import Mapping
from typing import Any

from ..guardian.orders import GOING_DOWN
from .recipients import Message

KINDS = "unsafe", "safe", "halt", "stopped", "end", "queue", "warning", "pause", "resume"
"""The events that it must hear."""
GRAVITY = "unsafe", "failed", "interrupted", "waiting", "warning", "completed"
GATHERING, SPACING = 1.0, 60.0
"""Seconds for the rest of a failure's news to come in, and between two messages."""
_UNATTENDED = "Stopped by SIG", GOING_DOWN
"""Ctrl-C takes a person."""
_DANGER = "MAY STILL BE"
_LONGEST, _MOST = 1000, 10
"""Characters of one piece of news, and pieces in a message."""


class Triage:
    """One failure makes one message, and a failure that repeats makes one a minute."""

    def __init__(self, after: float, completed: bool = False) -> None:
        self.run, self._completed = "", completed
        self.way_on = ""
        """A last line on how to resume the run, if a command can."""
        self._after, self._last = after, -math.inf
        self._news: list[Message] = []
        self._due = math.inf
        self._told: dict[str, float] = {}
        self._waits: dict[object, tuple[float, str]] = {}
        self._unsafe: set[str] = set()

    @property
    def due(self) -> float:
        """When `message` should next be asked."""
        return min([self._due, *(when for when, _ in self._waits.values())])

    def hear(self, kind: str, source: str, data: Mapping[str, Any], now: float) -> None:
        outcome, message = (
            data.get("outcome") or data.get("state"),
            str(data.get("message") or "No cause was given."),
        )
        if kind == "unsafe" and source not in self._unsafe:
            self._unsafe.add(source)
            self.add("unsafe", message, now)
        elif kind == "safe":
            self._unsafe.discard(source)
        elif kind == "halt":
            self.add("failed", message, now, "The rig was stopped. ")
        elif kind == "stopped":  # not a line that somebody has just typed, but a whole client
            if outcome == "failed" and data["undo"] and "/" not in source:
                self.add("failed", message, now, f"The work of {source} was stopped. ")
        elif (
            kind in ("end", "queue") and outcome == "failed" and data.get("action", "end") == "end"
        ):
            self.add("failed", self._at_the_end(message), now, "The run has failed. ")
        elif kind == "end" and message.startswith(_UNATTENDED):
            self.add("interrupted", self._at_the_end(message), now, "The run has ended early. ")
        elif kind == "over" and outcome == "completed" and self._completed:
            self.add("completed", "The run has completed.", now)
        elif kind == "warning" and source in ("counter", "recorder"):
            if not message.startswith("waiting for"):  # as for the detector to be compiled
                self.add("warning", message, now, f"A warning from the {source}: ")
        elif kind == "pause":
            self._waits.setdefault("pause", (now + self._after, f"It is paused: {data['reason']}"))
        elif kind == "question":
            self._waits[source] = now + self._after, f"It waits for an answer: {message}"
        elif kind in ("resume", "answer"):
            self._waits.pop("pause" if kind == "resume" else source, None)

    def _at_the_end(self, message: str) -> str:
        """A run that a command can resume ends with its session, once the rig has been seen to."""
        safe = bool(self.way_on) and not self._unsafe and _DANGER not in message
        return message + "\nNo laser or pump is left on." * safe + self.way_on

    def add(self, kind: str, text: str, now: float, preface: str = "") -> None:
        self._told = {told: when for told, when in self._told.items() if now < when + SPACING}
        for told in self._told if kind != "unsafe" else ():
            text = f"\n{text}\n".replace(f"\n{told}\n", "\n").strip()
        if not text:
            return
        self._told[text] = now
        if _DANGER in text:
            kind, preface = "unsafe", f"DANGER: {preface}"
        if len(text) > _LONGEST:  # a traceback says the most at its end
            text = f"{text[: _LONGEST // 2]} … {text[-_LONGEST // 2 :]}"
        self._news.append(Message(kind, preface + text, self.run))
        self._news.sort(key=lambda piece: GRAVITY.index(piece.kind))
        del self._news[_MOST:]
        earliest = -math.inf if kind == "unsafe" else self._last + SPACING
        self._due = min(self._due, max(now + GATHERING, earliest))

    def message(self, now: float, last: bool = False) -> Message | None:
        """All the news that is due, under the gravest of its kinds."""
        for key, (when, text) in list(self._waits.items()):
            if when <= now and not last:
                del self._waits[key]
                self.add("waiting", text, now)
        if not self._news or (now < self._due and not last):
            return None
        news, self._news, self._due, self._last = self._news, [], math.inf, now
        return news[0]._replace(text="\n".join(piece.text for piece in news))
