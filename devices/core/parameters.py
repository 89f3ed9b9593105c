"""What can be read from a device, and what can be set on it."""

import math
from collections.abc import Awaitable, Callable, Collection
from typing import TYPE_CHECKING, Any, Generic

import msgspec
from typing_extensions import TypeVar

from .errors import LimitError, StrettoError
from .events import plain
from .gate import Rules, caller
from .units import Amount, Quantity, magnitude

if TYPE_CHECKING:
    from .device import Device

T = TypeVar("T", default=Quantity)

_READING = Rules()


class Receipt(msgspec.Struct, frozen=True):
    """Proof that a value was set."""

    value: Quantity
    time: float
    """Seconds on the session's clock."""
    revision: int | None = None
    """On a camera: frames of this revision or a later one were taken with the value."""


class Reading(Generic[T]):
    """A parameter that can be read.

    The driver's `read` gives a number in `unit`, or with no unit any value that msgspec can send.
    Without `read`, the parameter holds `value` until its device calls `update`.
    """

    device: "Device"
    name: str

    def __init__(
        self,
        read: Callable[[], Awaitable[Any]] | None = None,
        *,
        unit: str | None = None,
        value: Any = None,
    ) -> None:
        self.unit = unit
        self.value = value
        """What was last read or set, as the driver sees it. Looking at it does no I/O."""
        self.time = -math.inf
        """When that was, on the session's clock."""
        self._read = read
        self._updated = -math.inf

    @property
    def polled(self) -> bool:
        """Whether `get` asks the instrument. If not, each change comes as an event."""
        return self._read is not None

    @property
    def age(self) -> float:
        """Seconds since a measurement that `get` cannot ask for was last given to `update`."""
        held = self._read or self.unit is None or isinstance(self, Setting)
        return 0.0 if held else self.device.events.now() - self._updated

    async def get(self) -> T:
        """Asks the instrument."""
        value = await self.sample()
        if not caller.get().watching:
            self._announce("reading")
        return value if self.unit is None or value is None else Quantity(value, self.unit)  # pyright: ignore[reportReturnType]

    async def sample(self) -> Any:
        """Like `get`, for one who journals the bare value in some other way."""
        gate = self.device.gate
        call = await gate.admit("get", self.device, self.name, _READING, {})
        if self._read:
            self.value = await gate.drive(call, self._read)
        return self.value

    def update(self, value: Any) -> None:
        """Takes a new value from the device itself, and gives notice of a change."""
        if self._read is None and hasattr(self, "device"):
            self._updated = self.device.events.now()
        if value != self.value:
            self.value = value
            self._announce("change")

    def _announce(self, kind: str) -> None:
        value = self.value if type(self.value) is float else plain(self.value)
        source, data = f"{self.device.name}.{self.name}", {"value": value, "unit": self.unit}
        self.time = self.device.events.put(kind, source, data).time


class Setting(Reading[Quantity]):
    """A parameter that can also be set, within limits, in the states that allow it.

    The driver's `write` takes a number in `unit`. A camera's returns the revision that it began.
    """

    at_rest: float | None = 0.0
    """The value at which it drives nothing. Interlocks go by it on a device without states."""
    step = 0.0
    """Unless 0, the instrument holds only multiples of it. Ramps, loops and searches do too."""

    def __init__(
        self,
        read: Callable[[], Awaitable[float]] | None = None,
        write: Callable[[float], Awaitable[int | None]] | None = None,
        *,
        unit: str,
        value: float | None = None,
        limits: tuple[float, float] = (-math.inf, math.inf),
        states: Collection[str] | None = None,
    ) -> None:
        super().__init__(read, unit=unit, value=value)
        self.limits = limits
        self._unit = unit
        self._write = write
        self.rules = Rules(states)
        self.revision = 0
        """That of the latest receipt."""

    @property
    def is_switch(self) -> bool:
        """Its device has no other, so a level is all that the safe state can change."""
        return self.device.has_safe_state() and not self.device.states

    @property
    def overrides_a_stop(self) -> bool:
        """Setting it starts the device again, so a ramp or a loop must end at a stop."""
        return bool(self.rules.undo) or self.is_switch

    def nearest(self, value: float, limits: tuple[float, float] | None = None) -> float:
        """The nearest whole step within the limits, which are by default its own."""
        return nearest_step(value, self.step, *(limits or self.limits))

    def narrow(self, low: Amount, high: Amount) -> None:
        """Applies a rig's limits. They can only narrow the instrument's own."""
        asked = magnitude(low, self._unit), magnitude(high, self._unit)
        if asked[0] > asked[1]:
            raise LimitError(f"the lower limit {low} is above the upper limit {high}")
        limits = max(asked[0], self.limits[0]), min(asked[1], self.limits[1])
        if limits[0] > limits[1]:
            raise LimitError(f"{low} to {high} lies outside the instrument's {self._range()}")
        self.limits = limits

    def check(self, amount: Amount) -> float:
        """The number to send for `amount`, if it lies within the limits."""
        value = magnitude(amount, self._unit)
        if not self.limits[0] <= value <= self.limits[1]:
            raise LimitError(f"{amount} is outside the limits of {self._range()}")
        return value

    async def set(self, amount: Amount) -> Receipt:
        """Sets a value such as "10 mW". Nothing is clipped: a value past a limit is refused."""
        device, gate = self.device, self.device.gate
        try:
            value = self.check(amount)
        except StrettoError as error:
            raise gate.refusal(device, self.name, error) from None
        data = {"value": value, "unit": self.unit}
        call = await gate.admit("set", device, self.name, self.rules, data)
        revision = await gate.drive(call, self._write, value) if self._write else None
        self.revision = revision or 0
        self.update(value)
        return Receipt(Quantity(value, self._unit), gate.events.now(), revision)

    def _range(self) -> str:
        return " to ".join(f"{Quantity(limit, self._unit):g}" for limit in self.limits)


def nearest_step(value: float, step: float, low: float, high: float) -> float:
    """The nearest multiple of `step` from `low` to `high`. A step of 0 allows any value there."""
    value = min(max(value, low), high)
    if step:
        whole = round(value / step) * step
        whole += step * ((whole < low - step / 1000) - (whole > high + step / 1000))
        value = min(max(float(f"{whole:.12g}"), low), high)
    return value
