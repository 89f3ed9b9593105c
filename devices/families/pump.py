"""Pumps: stopped, running, dispensing, paused or at fault. The safe state is stopped."""

import math
from dataclasses import dataclass

import trio

from ..core.device import command
from ..core.errors import DeviceError, LimitError, StateError
from ..core.events import Event
from ..core.gate import Rules
from ..core.parameters import Reading, Setting
from ..core.units import Amount, Quantity, magnitude
from .halting import halt_or_fail
from .output import Output

_HAIR = 1e-6  # uL, so that rounding never leaves a volume too small for the clock to wait for
_GOING_ON = Rules(["paused"], undo="stop")
_FOLLOWED = ("change", "reading", "resume", "command", "trip", "safe")
_POLL = 0.005  # s


@dataclass(frozen=True, eq=False)
class Dose:
    """A volume to pump, and all that the pump had delivered before it, in µL."""

    volume: float
    before: float


class Pump(Output):
    """A pump that never delivers more than its budget, by default its syringe's capacity."""

    family = "pump"
    states = ("stopped", "running", "dispensing", "paused")
    resting = (*Output.resting, "paused")
    safe_order = 1
    rate: Setting

    def __init__(self, capacity: Amount, budget: Amount | None = None) -> None:
        super().__init__("stopped")
        self._budget = magnitude(capacity if budget is None else budget, "uL")
        if not 0 < self._budget <= magnitude(capacity, "uL"):
            raise LimitError(f"the budget must be above 0 and within the capacity of {capacity}")
        self.delivered = Reading(self._read_delivered, unit="uL")
        self.remaining = Reading(self._read_remaining, unit="uL")
        self._volume = 0.0  # uL, up to the time `_since`
        self._since = 0.0
        self._flow = 0.0  # uL/s
        self._moving = False
        self._dose: Dose | None = None
        self._changed = trio.Event()
        self._held = False  # by a pause, and no stop has come since
        self._pausing: Dose | None = None  # the dose that a pause has cut into
        self._braked = trio.Event()
        self._starting = 0  # those under way
        self._told = (0.0, 0.0)

    @property
    def pumped(self) -> float:
        """The µL that have gone out so far."""
        return self._account()

    @property
    def flow(self) -> float:
        """In µL/s."""
        return self._flow

    @property
    def endless(self) -> bool:
        """Whether it has been started with no volume, and not stopped."""
        return self.state.value == "running" or (self._held and not self._pausing)

    @property
    def time_left(self) -> float | None:
        """The seconds that the dose under way still needs."""
        if not (self._dose and self._flow):
            return None
        return max(0.0, self._dose.before + self._dose.volume - self._account()) / self._flow

    @command(states=["stopped", "running"], undo="stop")
    async def start(self) -> None:
        """Pumps at the set rate until it is stopped."""
        if await self._read_remaining() < _HAIR:
            raise LimitError(self._spent())
        await self._set_going("running")

    @command(stops=True)
    async def stop(self) -> None:
        """Stops pumping."""
        await self.make_safe()

    @command(states=["stopped"], undo="stop", timeout=math.inf)
    async def dispense(self, volume: Amount) -> Quantity:
        """Pumps a volume at the set rate, and returns what went out: less if it was stopped."""
        dose, left = magnitude(volume, "uL"), await self._read_remaining()
        if not 0 < dose <= left + _HAIR:
            raise LimitError(
                f"{volume} must be above 0 and within the {left:g} µL left of the budget"
            )
        mine = self._plan(dose)
        before, end = mine.before, mine.before + mine.volume
        while True:
            rest = None
            try:
                await self._set_going("dispensing", mine)
                await self._see_through(mine)
                if self._pausing is mine:
                    rest = await self._rest_of(end)
            finally:
                if self._pausing is mine:
                    self._pausing, self._held = None, False
                    if self.state.value == "paused" and not rest:
                        self.enter("stopped")
                if self._dose is mine:
                    await self._halt()
            if rest is None:
                break
            mine = rest
        if self.fault:
            raise DeviceError(self.fault)
        return Quantity(self._account() - before, "uL")

    async def pause(self) -> None:
        """Stops the flow. A dose goes on when the rig's pause ends, unless a stop comes first."""
        while self._starting:  # noqa: ASYNC110 (a start that is cut into would fail)
            await trio.sleep(_POLL)
        if self.state.value in ("running", "dispensing"):
            self._held, self._pausing, self._braked = True, self._dose, trio.Event()
            await self._halt()
            if self._held:
                self.enter("paused")
            self._braked.set()

    async def go_on(self) -> None:
        """Starts again after a pause, if it was running without end. Guards have their say."""
        if self.state.value == "paused" and self.endless:
            await self.gate.admit("command", self, "start", _GOING_ON, {"arguments": {}})
            try:
                await self._set_going("running")
                self._held = False
            finally:
                if self._held and not self._moving:  # so that the next try starts it
                    self.enter("paused")

    def carry_over(self, volume: float) -> None:
        """Charges the budget with the µL that went out before a run was resumed."""
        self._volume += max(0.0, volume)
        self._move(self._moving)

    async def make_safe(self) -> None:
        await self._switch(False)
        self._dose = None
        self._move(False)
        self.enter("stopped")

    async def run(self) -> None:
        with self.events.listening(self._follow, *_FOLLOWED):
            while True:
                if await self._short_of(self._allowance()):
                    continue
                if self._moving:
                    planned = self._dose is not None
                    await self._halt()
                    if not planned:
                        self.fail(f"stopped, because {self._spent()}")
                await self._changed.wait()

    async def _set_going(self, state: str, dose: Dose | None = None) -> None:
        self._starting += 1
        try:
            await self._switch_on(self.rate, lambda: self._begin(state, dose))
        finally:
            self._starting -= 1

    async def _rest_of(self, end: float) -> Dose | None:
        """Waits out a pause. What is left of the dose then passes the gate as a new one would."""
        await self._braked.wait()
        while self.state.value == "paused" and self.gate.stopwatch.paused:
            await self._changed.wait()
        if self.state.value != "paused":
            return None
        try:
            rest = self._plan(end - self._account())
        except LimitError:  # too little for the instrument to measure out
            return None
        if rest.volume < _HAIR:
            return None
        data = {"arguments": {"volume": f"{rest.volume:.9g} uL"}, "after_pause": True}
        await self.gate.admit("command", self, "dispense", _GOING_ON, data)
        return rest

    def _plan(self, volume: float) -> Dose:
        return Dose(volume, self._account())

    async def _see_through(self, dose: Dose) -> None:
        while self._dose is dose and await self._short_of(dose.before + dose.volume):
            pass

    def _allowance(self) -> float:
        """The volume, by the clock, at which the pump is stopped from here."""
        return self._budget

    def _begin(self, state: str, dose: Dose | None = None) -> None:
        if self._dose or (dose and self._moving):
            raise StateError("another call has started it meanwhile")
        if dose and not self.rate.value:
            raise StateError("the rate is 0; set it first")
        self._dose = dose
        self._move(True)  # before the switch, because a start that seems to fail may have worked
        self.enter(state)

    async def _halt(self) -> None:
        await halt_or_fail(self, self.make_safe)

    async def _short_of(self, volume: float) -> bool:
        """If less than `volume` has gone out, waits until it should have, or the flow changes."""
        missing = volume - self._account()
        if missing < _HAIR:
            return False
        with trio.move_on_after(missing / self._flow if self._flow else math.inf):
            await self._changed.wait()
        return True

    def _follow(self, event: Event) -> None:
        if self._moving and event.source == f"{self.name}.rate":
            self._move(True)
        elif event.kind == "resume" and self._pausing:
            self._move(self._moving)  # wakes the dose
        elif self._held:
            stop = (event.kind, event.source) == ("command", f"{self.name}.stop")
            if stop or (event.kind == "trip" and self.name in event.data["outputs"]):
                self._held = False
            elif (event.kind, event.source) == ("safe", self.name):
                self.enter("paused")  # an interlock's precaution, which must not shorten the dose

    def _move(self, moving: bool) -> None:
        self._account()
        self._moving = moving
        rate = Quantity(self.rate.value, self.rate.unit or "")
        self._flow = abs(magnitude(rate, "uL/s")) if moving else 0.0
        if self._told != (told := (self._volume, self._flow)):
            self._told = told
            self.events.emit("flow", self.name, delivered=self._volume, flow=self._flow)
        self._changed.set()
        self._changed = trio.Event()

    def _account(self) -> float:
        now = self.events.now()
        self._volume += self._flow * (now - self._since)
        self._since = now
        return self._volume

    def _spent(self) -> str:
        return f"its budget of {self._budget:g} µL is spent; refill it, or raise `budget`"

    async def _read_delivered(self) -> float:
        return self._account()

    async def _read_remaining(self) -> float:
        return max(0.0, self._budget - self._account())
