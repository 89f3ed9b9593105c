"""An interlock: outputs that may run only while a condition is known to hold."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeAlias

import trio

from ...devices import Device, DeviceError, Quantity, Reading, StrettoError, magnitude
from ..polling import next_look

Check: TypeAlias = Callable[[], Awaitable[str]]
"""Says why the condition does not hold, or nothing if it does."""


class Interlock:
    """Keeps the latest verdict. Whatever is not a timely yes is a no."""

    def __init__(
        self, name: str, outputs: Sequence[Device], check: Check, every: float, stale_after: float
    ) -> None:
        self.name, self.outputs = name, outputs
        self.objection = "its condition has not been checked yet"
        """Why the outputs may not run, or nothing."""
        self.on_verdict: Callable[[Interlock, bool], object] = lambda lock, held: None
        """Is told of each verdict, and whether the condition held before it."""
        self._check, self._every, self._stale_after = check, every, stale_after

    @classmethod
    def on_reading(
        cls,
        name: str,
        outputs: Sequence[Device],
        reading: Reading[Any],
        bounds: dict[str, Any],
        every: float,
        stale_after: float,
    ) -> "Interlock":
        """`bounds` has "below", "above" or both for a number, or "equals" for anything."""
        source = f"{reading.device.name}.{reading.name}"
        wanted = " and ".join(f"{key} {bound}" for key, bound in bounds.items())
        unit, limits = reading.unit, dict(bounds)
        for key, bound in bounds.items():
            try:
                if unit is not None or key != "equals":
                    limits[key] = magnitude(bound, unit or "")
            except StrettoError as error:
                raise StrettoError(f"{key}: {error}") from None
        if "above" in limits and "below" in limits and limits["above"] >= limits["below"]:
            raise StrettoError(f"nothing is {wanted}")

        async def check() -> str:
            shown = await reading.get()
            value = shown.magnitude if isinstance(shown, Quantity) else shown
            if reading.device.fault:
                return f"{reading.device.name} is at fault: {reading.device.fault}"
            if value is None or reading.age > stale_after:
                return f"{source} has had no new value for {stale_after:g} s"
            if any(isinstance(value, str) != isinstance(x, str) for x in limits.values()):
                kind = "is not a number" if isinstance(value, str) else "is not text"
                raise StrettoError(f"{source} reads {value!r:.80}, which {kind}")
            holds = (
                ("below" not in limits or value < limits["below"])
                and ("above" not in limits or value > limits["above"])
                and ("equals" not in limits or value == limits["equals"])
            )  # NaN passes none of these
            return "" if holds else f"{source} is {shown}, not {wanted.removeprefix('equals ')}"

        return cls(name, outputs, check, every, stale_after)

    async def consult(self) -> StrettoError | None:
        """Checks the condition now. Returns an error that is the check's own, not a device's."""
        mistake = None

        async def expire(scope: trio.CancelScope) -> None:
            # In a task of its own, as an exchange with an instrument cannot be cancelled midway.
            await trio.sleep(self._stale_after)
            self._judge(f"its reading is stale: no answer within {self._stale_after:g} s")
            scope.cancel()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(expire, nursery.cancel_scope)
            try:
                objection = await self._check()
            except DeviceError as error:
                objection = f"its reading failed: {error}"
            except Exception as error:
                mistake = error if isinstance(error, StrettoError) else StrettoError(repr(error))
                objection = f"its check failed: {mistake}"
            if not nursery.cancel_scope.cancel_called:  # a late answer is an old one
                self._judge(objection)
            nursery.cancel_scope.cancel()
        return mistake

    async def keep_watch(self) -> None:
        while True:
            await next_look(self._every)
            await self.consult()

    def _judge(self, objection: str) -> None:
        held, self.objection = not self.objection, objection
        self.on_verdict(self, held)
