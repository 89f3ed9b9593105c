"""Temperature controllers: regulating, on standby or at fault. Going on as they are is safe."""

import math

import trio

from ..core.device import Device, command
from ..core.errors import DeviceError, LimitError, StateError
from ..core.events import Event
from ..core.parameters import Reading, Setting
from ..core.units import Amount, Quantity, difference, magnitude

_STEP = 0.05  # K
_SHORTEST_STEP = 0.25  # s


class TemperatureController(Device):
    """A bath or a Peltier stage."""

    family = "temperature controller"
    states = ("regulating", "standby")
    setpoint: Setting
    temperature: Reading[Quantity]

    def __init__(self) -> None:
        super().__init__("regulating")

    @command(timeout=math.inf, passive=True)
    async def wait_until_stable(
        self,
        within: Amount = "0.1 K",
        hold: Amount = "10 s",
        timeout: Amount = "1 h",  # noqa: ASYNC109 (it yields a message that a scope could not)
    ) -> Quantity:
        """Returns the temperature once it has stayed near the setpoint for the time `hold`."""
        tolerance, seconds = difference(within, "K"), magnitude(hold, "s")
        watch = self.gate.stopwatch
        since = watch.now()
        deadline = since + magnitude(timeout, "s")
        while not self.fault:
            if self.state.value == "standby":
                raise StateError("it is on standby; set its setpoint, which starts it")
            target, now = await self.setpoint.get(), await self.temperature.get()
            if abs(magnitude(now, "K") - magnitude(target, "K")) > tolerance:
                since = math.inf
            else:
                since = min(since, watch.now())
                if watch.now() - since >= seconds:
                    return now
            if watch.now() >= deadline:
                raise DeviceError(
                    f"not stable within {within} of {target} after {timeout}; it reads {now:.2f}"
                )
            await trio.sleep(min(1.0, max(0.05, seconds / 10)))
        raise DeviceError(self.fault)

    @command(timeout=math.inf)
    async def ramp(self, to: Amount, rate: Amount) -> None:
        """Leads the setpoint from the present temperature to `to`, at a rate such as "1 K/min".

        A ramp that is cancelled or stopped leaves the controller regulating at its last step.
        """
        end, speed = self.setpoint.check(to), magnitude(rate, "K/s")
        if speed <= 0:
            raise LimitError(f"the rate of {rate} must be above 0, also for cooling")
        unit, task, stops = self.setpoint.unit or "", trio.lowlevel.current_task(), self.stops
        rivals = ("set", f"{self.name}.setpoint"), ("command", f"{self.name}.ramp")

        def give_way(event: Event) -> None:
            if (event.kind, event.source) in rivals and trio.lowlevel.current_task() is not task:
                scope.cancel()

        with trio.CancelScope() as scope, self.events.listening(give_way):
            low, high = self.setpoint.limits
            start = magnitude(await self.temperature.get(), unit)
            watch = self.gate.stopwatch
            began, span = watch.now(), abs(end - start)
            while self.stops == stops:
                now = watch.now()
                left = span - speed * (now - began)
                step = round(end - math.copysign(left, end - start), 2) if left > 1e-9 else end
                await self.setpoint.set(Quantity(min(max(step, low), high), unit))
                if left <= 1e-9:
                    return
                due = now + min(max(_STEP / speed, _SHORTEST_STEP), left / speed)
                await watch.sleep(max(0, due - watch.now()))
        cause = "another setpoint or ramp" if scope.cancel_called else "a stop"
        raise StateError(f"{cause} ended it before it reached {to}")
