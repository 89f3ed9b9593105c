"""An interlock: outputs that may run only while a condition is known to hold."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeAlias

import trio

from ...devices import Device, DeviceError, Reading, StrettoError
from ..conditions import Condition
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
        condition = Condition(source, **bounds)
        holds = condition.test(reading.unit)

        async def check() -> str:
            value = await reading.get()
            if reading.device.fault:
                return f"{reading.device.name} is at fault: {reading.device.fault}"
            if value is None or reading.age > stale_after:
                return f"{source} has had no new value for {stale_after:g} s"
            return "" if holds(value) else f"{source} is {value}, not {condition.wanted}"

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
