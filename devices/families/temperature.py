"""Temperature controllers: regulating, on standby or at fault. Going on as they are is safe."""

import math

import trio

from ..core.device import Device, command
from ..core.errors import DeviceError
from ..core.parameters import Reading, Setting
from ..core.units import Amount, Quantity, difference, magnitude


class TemperatureController(Device):
    """A bath or a Peltier stage."""

    family = "temperature controller"
    setpoint: Setting
    temperature: Reading[Quantity]

    def __init__(self) -> None:
        super().__init__("regulating")

    @command(states=["regulating"], timeout=math.inf)
    async def wait_until_stable(
        self,
        within: Amount = "0.1 K",
        hold: Amount = "10 s",
        timeout: Amount = "1 h",  # noqa: ASYNC109 (it yields a message that a scope could not)
    ) -> Quantity:
        """Returns the temperature once it has stayed near the setpoint for the time `hold`."""
        tolerance, seconds = difference(within, "K"), magnitude(hold, "s")
        since = trio.current_time()
        deadline = since + magnitude(timeout, "s")
        while not self.fault:
            target, now = await self.setpoint.get(), await self.temperature.get()
            if abs(magnitude(now, "K") - magnitude(target, "K")) > tolerance:
                since = math.inf
            else:
                since = min(since, trio.current_time())
                if trio.current_time() - since >= seconds:
                    return now
            if trio.current_time() >= deadline:
                raise DeviceError(
                    f"not stable within {within} of {target} after {timeout}; it reads {now:.2f}"
                )
            await trio.sleep(min(1.0, max(0.05, seconds / 10)))
        raise DeviceError(self.fault)
