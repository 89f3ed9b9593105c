"""Words for the rig's events, and for errors."""

import re
import traceback
from collections import defaultdict
from typing import Any, cast

from ...devices import Event, StrettoError
from ..loading.authorship import is_users
from .cells import FILE

KINDS = [
    "warning",
    "unsafe",
    "pause",
    "resume",
    "step",
    "measurement",
    "spoiled",
    "stopped",
]
"""A trip or a fault comes as a warning."""
_EXPECTED = ("start", "starting", "paused")


def tell_of(event: Event) -> tuple[str, str] | None:
    """A line, and its tone."""
    data = defaultdict[str, Any](str, event.data)  # a driver's event may be of one of these kinds
    match event.kind:
        case "warning":
            return f"{event.source}: {data.get('message')}", "warning"
        case "missed" if "message" in data:
            return data["message"], "warning"
        case "unsafe":
            return f"DANGER: {event.source} could not be made safe: {data['error']}", "error"
        case "pause":
            return f"Paused ({data['reason']}). Ctrl-Z continues.", "warning"
        case "resume":
            return "Continued.", "note"
        case "step":
            return f"Step: {data['title']}", "note"
        case "measurement":
            return f"Measured {data.get('label')!r}: {data.get('count')} landings", "note"
        case "spoiled" if data["cause"] not in _EXPECTED:
            return f"{event.source}: frames do not count, because of {data['cause']}", "note"
        case "stopped" if data["undo"]:
            calls = ", ".join(f"{name}()" for name in data["undo"])
            who = re.sub(r"^line \d+", "the command", event.source.rpartition("/")[2])
            return f"Took back what {who} had started: {calls}", "note"
        case "missed":
            return f"{data.get('count')} events are not shown here; the journal has them", "note"
        case _:
            return None


def describe(error: BaseException) -> str:
    """One line for a refusal, and for a bug a traceback of the user's own code."""
    if isinstance(error, BaseExceptionGroup):
        return "\n".join(dict.fromkeys(map(describe, cast(Any, error).exceptions)))
    if isinstance(error, StrettoError):
        return f"{type(error).__name__.replace('Stretto', '')}: {error}"
    report = cause = traceback.TracebackException.from_exception(error)
    while cause:
        cause.stack[:] = [frame for frame in cause.stack if is_users(frame.filename)]
        if [(f.filename[: len(FILE)], f.lineno) for f in cause.stack] == [(FILE, 1)]:
            cause.stack.clear()  # it would only repeat the line above
        cause = cause.__cause__ or cause.__context__
    text = "".join(report.format()).rstrip()
    if "no running event loop" in text:
        text += "\nThe shell runs under trio, not asyncio: wait with `trio.sleep(...)`."
    return text
