"""What a reaction is to do, as the plain data that a rig's process is sent."""

from typing import Any, Literal

import msgspec

from ..conditions import Bound, Condition

Kind = Literal["landing", "withdrawal", "vibration", "gap"]


class _Plan(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Finding(_Plan, frozen=True, tag=True):
    """What a counter reports."""

    counter: str
    kind: Kind
    region: tuple[float, float, float, float] | None = None
    """Left, top, width and height in pixels."""
    contrast: tuple[float, float] | None = None
    """The least and the most, whatever the sign."""
    provisional: bool = False

    def matches(self, kind: str, data: dict[str, Any]) -> bool:
        """Whether one of the counter's events is meant."""
        if self.kind == "gap":
            return kind == "gap"
        if self.kind == "vibration":
            return kind in ("spoiled", "interval") and data["cause"] == "vibration"
        state = "provisional" if self.provisional else "confirmed"
        if kind != "landing" or data["state"] != (state if self.kind == "landing" else "withdrawn"):
            return False
        if self.region:
            left, top, width, height = self.region  # a pixel reaches half-way to its neighbours
            if not (0 <= data["x"] + 0.5 - left < width and 0 <= data["y"] + 0.5 - top < height):
                return False
        return not self.contrast or self.contrast[0] <= abs(data["contrast"]) <= self.contrast[1]


class Watch(_Plan, frozen=True, tag=True):
    """A condition that comes to hold."""

    condition: Condition
    every: float


class Command(_Plan, frozen=True, tag=True):
    """A device's command, or a setting's `set`."""

    name: str
    args: list[Any] = []
    kwargs: dict[str, Any] = {}


class Clip(_Plan, frozen=True, tag=True):
    """Seconds to save on each side of an event, and the bytes that the frames may take."""

    before: float
    after: float
    memory: float
    camera: str | None = None


class Rule(_Plan, frozen=True):
    """A reaction. With no action, its events are yielded for a handler of the user's."""

    trigger: Finding | Watch
    action: Command | Clip | None
    debounce: float
    once: bool
    backlog: int


class Loop(_Plan, frozen=True):
    """A PID loop. Its amounts are as the user gave them."""

    reading: str
    setting: str
    target: Bound
    gains: tuple[Bound | None, Bound | None, Bound | None]
    limits: tuple[Bound, Bound] | None
    every: float
    stale_after: float
    keep: bool
