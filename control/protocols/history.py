"""What the journal says of a run's earlier attempts: steps, calls and doses. It does no I/O."""

from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import msgspec
import trio

from ...devices import Event, Quantity
from .checkpoint import Checkpoint, Order, overdue


@dataclass(eq=False)
class Given:
    """A dose that reached a pump, in one attempt or in several. Volumes are in µL.

    With `call`, it is something else that may be a dose: a driver's own command, or a reaction.
    """

    NOTED: ClassVar = ("id", "place", "step", "pump", "volume", "call", "reaction", "handling")

    id: int
    place: str
    step: str
    pump: str
    """With `call`, the command's full name."""
    volume: float | None
    """None for `start`."""
    call: str = ""
    reaction: str = ""
    handling: str = ""
    """The error that the protocol was handling."""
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
        return self.call or f"{self.pump}.{call}"

    def account(self, times: int = 1) -> str:
        """What it had done, for the operator."""
        where = f"in the step {self.step!r}" if self.step else "outside any step"
        where += " and in the clean-up after an error" * bool(self.handling)
        done = f"had delivered {Quantity(self.gone, 'uL'):.4g}"
        if self.reaction:  # the journal does not say whose command it was
            done = "may have acted"
        elif self.call:
            done = "had acted" + f" {times} times" * (times > 1)
        elif not self.exact:
            done += f" or {'more' if self.volume is None else 'all'}: the rig died while it ran"
        return f"{self}, {where}, {done}."


@dataclass
class _Pump:
    dose: Given | None = None
    level: float = 0.0
    flow: float = 0.0
    since: float = 0.0
    moving: bool = False


class History:
    """It is used up as the protocol is played again."""

    KINDS = (
        *("start", "step end", "dose", "input", "flow", "command", "change"),
        *("unwound", "reaction end", "origin"),
    )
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
        self.handled: set[str] = set()
        """The errors in whose handling a step or a dose came, in this attempt too."""
        self.next_dose = 0
        self.rinsed = False
        self.whole = True
        """False if there were more calls outside steps than are kept."""
        self._pumps = defaultdict[str, _Pump](_Pump)
        self._armed: dict[str, dict[str, Any]] = {}  # the notes of reactions, by their name
        self._noted: dict[str, dict[str, Any]] = {}
        self._origins: dict[tuple[str, str], Order] = {}  # the first of each since the last step
        time = 0.0
        for event in _without_clean_ups(events):
            if event.kind == "start":
                self._cut(time)
            else:
                self._read(event)
            time = event.time
        self._cut(time)
        restored = {(order.device, order.member) for order in self.checkpoint.restore}
        self.checkpoint.restore[:0] = (o for key, o in self._origins.items() if key not in restored)
        for dose in self.doses.values():
            dose.settled |= self._is_done(dose.place)
        self.finished = sum("result" in step for step in self.steps.values())
        """How many steps had, with those inside them."""
        self.steps = {
            place: step for place, step in self.steps.items() if not self._is_done(parent(place))
        }

    def pass_step(self, place: str) -> dict[str, Any] | None:
        """How the step had ended, if it had. Its doses are then behind the protocol."""
        if earlier := self.steps.pop(place, None):
            doses = self.doses.items()
            self.doses = {id: d for id, d in doses if not f"{d.place}/".startswith(f"{place}/")}
        return earlier

    def next_step(self, place: str) -> dict[str, Any] | None:
        """The finished step that a place's own task had come to next."""
        ahead = (s for path, s in self.steps.items() if s["in_turn"] and parent(path) == place)
        return next(ahead, None)

    def reopening(self, device: str, member: str, args: Sequence[Any]) -> dict[str, Any]:
        """The keywords that give a stream back what it knew when the last step ended."""
        for order in (blocks := self.checkpoint.blocks):
            (_, first), *rest = order.arguments.items()
            if (order.device, order.member, [first]) == (device, member, [*args[:1]]):
                blocks.remove(order)
                return dict(rest)
        return {}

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
        if event.kind == "command" and device not in self._noted and not data.get("after_pause"):
            for note in self._armed.values():
                if note["pump"] == event.source and data.get("caller") != "rinse":
                    self._give(note)
        if event.kind == "input":
            self.inputs[data["path"]] = data["sha256"]
        elif event.kind == "step end":
            self._finish(data)
        elif event.kind == "origin":
            order = msgspec.convert(data["order"], Order)
            self._origins.setdefault((order.device, order.member), order)
        elif event.kind == "dose":
            self._note(data)
        elif event.kind == "unwound":
            for dose in self.doses.values():  # which the rest of the work is not to be taken for
                dose.suspected |= dose.handling in data["errors"]
            blocks = self.checkpoint.blocks
            blocks[:] = [block for block in blocks if not _has_expired(block, data["errors"])]
        elif event.kind == "reaction end":
            self._armed.pop(data["reaction"], None)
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

    def _note(self, data: dict[str, Any]) -> None:
        self.next_dose = max(self.next_dose, data["id"] + 1)
        if reaction := data["reaction"]:
            self._armed[reaction] = data
        elif data["call"]:  # only its note is sure to be on the disk before it is sent
            self._give(data)
        else:
            self._noted[data["pump"]] = data

    def _finish(self, data: dict[str, Any]) -> None:
        if "result" in data:
            self.steps[data["place"]] = data
        self.last, self.whole = data["title"], self.whole and data["whole"]
        self.rinsed = False
        self._origins.clear()
        self.handled.add(data["handling"])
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
        self._armed.clear()


def _has_expired(block: Order, errors: list[str]) -> bool:
    """A deadline that has ended the run starts afresh, or no resume could get past it."""
    said = block.member == "deadline" and overdue(block.arguments["duration"])
    return bool(said) and any(error.endswith(said) for error in errors)


def _without_clean_ups(events: Iterable[Event]) -> Iterable[Event]:
    """Steps that ran in the `finally` of an error which then ended the protocol are no progress."""
    kept: dict[int, Event] = {}
    ends: list[int] = []
    for index, event in enumerate(events):
        kept[index] = event
        if event.kind == "step end":
            ends.append(index)
        elif event.kind == "unwound":
            while ends and kept[ends[-1]].data["handling"] in event.data["errors"]:
                del kept[ends.pop()]
    return kept.values()


def parent(place: str) -> str:
    return place.rpartition("/")[0]
