"""What the journal says of a run's earlier attempts: steps, calls and doses. It does no I/O."""

from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import msgspec
import trio

from ...devices import Event, Quantity
from .checkpoint import Checkpoint


@dataclass(eq=False)
class Given:
    """A dose that reached a pump, in one attempt or in several. Volumes are in µL."""

    NOTED: ClassVar = ("id", "place", "step", "pump", "volume")

    id: int
    place: str
    step: str
    pump: str
    volume: float | None
    """None for `start`."""
    gone: float = 0.0
    exact: bool = True
    """If not, the rig died while it ran, and `gone` is only what the journal can vouch for."""
    settled: bool = False
    """A finished step or call holds it, so it should not come again."""
    suspected: bool = False
    """The operator has been asked whether another dose was this one."""
    answer: str | float | None = None
    """What the operator wants: "skip", "again", or the µL that are still to give."""

    def __str__(self) -> str:
        call = "start()" if self.volume is None else f"dispense({Quantity(self.volume, 'uL'):g})"
        return f"{self.pump}.{call}"


@dataclass
class _Pump:
    dose: Given | None = None
    level: float = 0.0
    flow: float = 0.0
    since: float = 0.0
    moving: bool = False


class History:
    """It is used up as the protocol is played again."""

    KINDS = ("start", "step end", "dose", "input", "flow", "command", "change")
    """The events that it needs."""

    def __init__(self, events: Iterable[Event] = (), resumable: bool = True) -> None:
        self.resumable = resumable
        self.caught_up: Callable[[], Awaitable[None]] = trio.lowlevel.checkpoint
        """Is awaited once the last finished step has given its result again."""
        self.steps: dict[str, dict[str, Any]] = {}
        """The finished ones, by their place."""
        self.calls = defaultdict[str, deque[dict[str, Any]]](deque)
        """How the calls ended that came, outside any finished step, before the last one."""
        self.doses: dict[int, Given] = {}
        """Those that the protocol has not got past yet, in this attempt."""
        self.used: dict[str, float] = {}
        """The µL that each pump may have delivered."""
        self.inputs: dict[str, str] = {}
        self.checkpoint = Checkpoint()
        self.last = ""
        """The title of the last finished step."""
        self.next_dose = 0
        self.rinsed = False
        self.whole = True
        """False if there were more calls outside steps than are kept."""
        self._pumps = defaultdict[str, _Pump](_Pump)
        self._noted: dict[str, dict[str, Any]] = {}
        time = 0.0
        for event in events:
            if event.kind == "start":
                self._cut(time)
            else:
                self._read(event)
            time = event.time
        self._cut(time)
        for dose in self.doses.values():
            dose.settled |= self._is_done(dose.place)
        self.steps = {
            place: step for place, step in self.steps.items() if not self._is_done(parent(place))
        }

    def pass_step(self, place: str) -> dict[str, Any] | None:
        """How the step had ended, if it had. Its doses are then behind the protocol."""
        if earlier := self.steps.pop(place, None):
            doses = self.doses.items()
            self.doses = {id: d for id, d in doses if not f"{d.place}/".startswith(f"{place}/")}
        return earlier

    def pass_call(self, key: str) -> dict[str, Any] | None:
        """Likewise for a call."""
        if key not in self.calls:
            return None
        earlier = self.calls[key].popleft()
        if not self.calls[key]:
            del self.calls[key]
        self.doses.pop(earlier.get("dose", -1), None)
        return earlier

    def _is_done(self, place: str) -> bool:
        return bool(place) and (place in self.steps or self._is_done(parent(place)))

    def _read(self, event: Event) -> None:
        data, (device, _, member) = event.data, event.source.rpartition(".")
        if event.kind == "input":
            self.inputs[data["path"]] = data["sha256"]
        elif event.kind == "step end":
            self._finish(data)
        elif event.kind == "dose":
            self._noted[data["pump"]] = data
            self.next_dose = max(self.next_dose, data["id"] + 1)
        elif event.kind == "flow":
            pump = self._pumps[event.source]
            if pump.dose:
                pump.dose.gone += data["delivered"] - pump.level
            self.used[event.source] = pump.level = data["delivered"]
            pump.flow, pump.since = data["flow"], event.time
        elif event.kind == "command" and member in ("dispense", "start"):
            self.rinsed |= data.get("caller") == "rinse"
            if note := self._noted.pop(device, None):
                self._pumps[device].dose = self._give(note)
            elif device in self._pumps and not data.get("after_pause"):
                self._pumps[device].dose = None  # a rinse, or a reaction's
            if device in self._pumps:
                self._pumps[device].moving = True
        elif member == "state" and device in self._pumps and data["value"] in ("stopped", "paused"):
            self._pumps[device].moving = False

    def _finish(self, data: dict[str, Any]) -> None:
        if "result" in data:
            self.steps[data["place"]] = data
        self.last, self.whole = data["title"], self.whole and data["whole"]
        self.rinsed = False
        self.checkpoint = msgspec.convert(data["rig"], Checkpoint)
        for call in data["calls"]:
            if "place" in call:  # a step that failed or was cancelled, and was got over
                self.steps[call["place"]] = call
            else:
                self.calls[call["key"]].append(call)
                if dose := self.doses.get(call.get("dose", -1)):
                    dose.settled = True

    def _give(self, note: dict[str, Any]) -> Given:
        if note["afresh"] or note["id"] not in self.doses:
            self.doses[note["id"]] = Given(*(note[key] for key in Given.NOTED))
        return self.doses[note["id"]]

    def _cut(self, time: float) -> None:
        """An attempt has ended. A pump that was not seen to stop may have given its whole dose."""
        for name, pump in self._pumps.items():
            if pump.moving:
                most = seen = pump.flow * (time - pump.since)
                if dose := pump.dose:
                    most = seen if dose.volume is None else max(0, dose.volume - dose.gone)
                    dose.gone, dose.exact = dose.gone + min(seen, most), False
                self.used[name] = self.used.get(name, 0) + most
        self._pumps.clear()
        self._noted.clear()


def parent(place: str) -> str:
    return place.rpartition("/")[0]
