"""The one gate that every call passes: limits, state, guards, journal, driver."""

import math
from collections.abc import Awaitable, Callable, Collection
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import trio

from .errors import DeviceError, StateError, StrettoError
from .events import Events
from .stopwatch import Stopwatch

if TYPE_CHECKING:
    from .device import Device

T = TypeVar("T")
Needs = Literal["watch", "control", "lease"]
_NO_ANSWER = "no answer in time; check the instrument and its cable"
_WATCHERS_BURST = 100
"""Entries that all who only watch can cause at once. After that they get one a second."""


class Caller:
    """Whoever a task makes its calls for. A job is a caller that keeps an undo stack."""

    by_hand = False
    """Its calls are typed by a person, so a protocol's pause does not hold them."""

    def __init__(self, name: str, parent: "Caller | None" = None) -> None:
        self.name = name
        self.parent = parent
        self.watching: bool = bool(parent and parent.watching)
        """It may change nothing, so it must not be able to fill the journal either."""

    def within(self, other: "Caller") -> bool:
        """Whether this is `other`, or works on its behalf."""
        return self is other or (self.parent is not None and self.parent.within(other))

    def will_need(self, device: "Device", undo: str) -> None:
        """Is told, before a command is sent, which command of the device takes it back."""


caller = ContextVar("caller", default=Caller("rig"))  # noqa: B039 (it holds no state)


@dataclass(frozen=True, slots=True)
class Rules:
    """What the gate must know of a parameter or command."""

    states: Collection[str] | None = None
    """The states that allow it. None: all in which the device is connected and not at fault."""
    undo: str | None = None
    """The command that takes it back. Such a call is on the disk before it is sent."""
    stops: bool = False
    """It leads to the safe state, so neither a fault nor a guard holds it up."""
    timeout: float = 10.0
    passive: bool = False
    """It starts nothing hazardous, so neither an interlock nor an emergency stop holds it up."""
    quiet: bool = False
    """It changes no instrument, and the journal need not hear that it was called."""
    needs: Needs = "lease"
    """Who may call it on a shared rig: anybody, whoever may control, or the one who does."""


@dataclass(slots=True, eq=False)
class Call:
    """A call at the gate, as guards see it."""

    kind: Literal["get", "set", "command"]
    device: "Device"
    name: str
    data: dict[str, Any]
    caller: Caller
    rules: Rules
    cut_short: StrettoError | None = None
    """Why it was cancelled after it had been admitted."""

    @property
    def acts(self) -> bool:
        """Whether it might start something."""
        return not (self.kind == "get" or self.rules.stops or self.rules.passive)


class Gate:
    """Decides whether a call may go ahead, journals it, and holds its driver to a deadline."""

    def __init__(self, events: Events | None = None) -> None:
        self.events = events or Events()
        self.stopwatch = Stopwatch()
        self.guards: list[Callable[[Call], None]] = []
        """Each refuses a call by raising a StrettoError."""
        self.preparations: list[Callable[[Call], Awaitable[None]]] = []
        """Each may ask instruments what a guard needs to know about a set or a command."""
        self.under_way: dict[Call, trio.CancelScope] = {}
        self.on_traffic: Callable[[Call], object] = lambda call: None
        """Is told just after a call has joined those under way, and just after it has left."""
        self.sync: Callable[[], Awaitable[object]] = trio.lowlevel.checkpoint
        """Waits until the journal has all events so far on its disk."""
        self.ask: Callable[[str], Awaitable[str]] | None = None
        """Puts a question to the person at the rig, and returns the line that they type."""
        self.open_questions = 0
        self._calls = 0
        self._watchers_due = -math.inf
        self._clock = trio.lowlevel.current_clock().current_time

    async def admit(
        self,
        kind: Literal["get", "set", "command"],
        device: "Device",
        name: str,
        rules: Rules,
        data: dict[str, Any],
    ) -> Call:
        """Returns once the call may be sent. If it raises, nothing was."""
        call = Call(kind, device, name, data, caller.get(), rules)
        self._calls += 1
        stops = device.stops
        if not rules.stops:
            # A turn of the loop costs more than a call, so only a long series is made to yield.
            if self._calls % 64 == 0:
                await trio.lowlevel.cancel_shielded_checkpoint()
            if kind != "get":
                for prepare in self.preparations:
                    await prepare(call)
            await trio.lowlevel.checkpoint_if_cancelled()
        self._check(call, rules)
        if kind != "get" and not rules.quiet:
            self._tell(kind, f"{device.name}.{name}", {"caller": call.caller.name, **data})
        if rules.undo:
            call.caller.will_need(device, rules.undo)
            await self.sync()
            await trio.lowlevel.checkpoint_if_cancelled()
            self._check(call, rules)
            if device.stops != stops:
                raise self.refusal(device, name, StateError("a stop came before it was sent"))
        device.stops += rules.stops
        return call

    async def drive(self, call: Call, driver: Callable[..., Awaitable[T]], *args: Any) -> T:
        """Runs an admitted call. Whatever goes wrong is journalled, and names the device."""
        try:
            seconds = math.inf if call.device.by_hand else call.rules.timeout
            with trio.CancelScope(deadline=self._clock() + seconds) as self.under_way[call]:
                self.on_traffic(call)
                return await driver(*args)
            raise call.cut_short or DeviceError(_NO_ANSWER)
        except StrettoError as error:
            raise self.refusal(call.device, call.name, error, "failed") from None
        except Exception as error:
            source = f"{call.device.name}.{call.name}"
            self._tell("failed", source, {"error": repr(error)})
            raise DeviceError(f"{source}: the driver raised {error!r}") from error
        finally:
            del self.under_way[call]
            self.on_traffic(call)

    def cut_short(self, guard: Callable[[Call], None]) -> None:
        """Cancels the calls under way that a guard would now refuse. They raise its error."""
        for call, scope in self.under_way.items():
            try:
                guard(call)
            except StrettoError as error:
                call.cut_short = error
                scope.cancel()

    def refusal(
        self, device: "Device", name: str, error: StrettoError, kind: str = "refused"
    ) -> StrettoError:
        """Journals an error, and returns it with the device's name in front."""
        source = f"{device.name}.{name}"
        if not str(error).startswith((f"{device.name}.", f"{device.name}:")):
            error.args = (f"{source}: {error}",)
        self._tell(kind, source, {"caller": caller.get().name, "error": str(error)})
        return error

    def _tell(self, kind: str, source: str, data: dict[str, Any]) -> None:
        if caller.get().watching:
            if self._watchers_due > (now := self._clock()) + _WATCHERS_BURST:
                return
            self._watchers_due = max(self._watchers_due, now) + 1
            data = {k: v if len(text := str(v)) < 300 else text[:300] for k, v in data.items()}
        self.events.put(kind, source, data)

    def _check(self, call: Call, rules: Rules) -> None:
        device, state = call.device, call.device.state.value
        try:
            if state == "fault" and rules.states is None:
                if not (rules.stops or call.kind == "get"):
                    raise StateError(f"refused after a fault: {device.fault}")
            elif state == "closed" or not (rules.states is None or state in rules.states):
                needed = " or ".join(rules.states or ["connected"])
                why = f" ({device.fault})" if state == "fault" else ""
                raise StateError(f"refused in the state {state!r}{why}; it must be {needed}")
            if not rules.stops:
                for guard in self.guards:
                    guard(call)
        except StrettoError as error:
            raise self.refusal(device, call.name, error) from None
