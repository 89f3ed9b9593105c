"""The rinse that a protocol has declared for after a fault. It runs in the rig's process."""

import msgspec
import trio

from ...devices import (
    Caller,
    LimitError,
    Pump,
    Rack,
    StrettoError,
    Valve,
    caller,
    magnitude,
)

LONGEST = 600.0
"""Seconds that it may pump, with nobody watching."""
_SPARE = 30.0
"""Seconds for the valve and the pump's answers."""


class Rinse(msgspec.Struct, frozen=True):
    """One dose at one rate."""

    pump: str
    volume: str
    rate: str
    valve: str | None = None
    port: str | None = None

    def check(self, rack: Rack) -> tuple[Pump, Valve | None, float]:
        """Refuses, while somebody can still mend it, a rinse that could not run."""
        pump, valve = rack.devices.get(self.pump), rack.devices.get(self.valve or "")
        if not isinstance(pump, Pump):
            raise StrettoError(f"{self.pump} is not a pump")
        if not isinstance(valve, Valve):
            if self.valve or self.port:
                raise StrettoError("give a valve with its port, or neither")
            valve = None
        elif self.port not in valve.ports:
            raise LimitError(f"{valve.name} has no port {self.port!r}, only {[*valve.ports]}")
        pump.rate.check(self.rate)
        volume, flow = magnitude(self.volume, "uL"), abs(magnitude(self.rate, "uL/s"))
        if not 0 < volume <= flow * LONGEST:
            raise LimitError(
                f"{self.volume} at {self.rate} must be above 0, and take at most {LONGEST:g} s"
            )
        return pump, valve, volume / flow

    async def run(self, rack: Rack) -> str:
        """Passes the gate, so limits, budgets and interlocks hold. Says how it went."""
        pump, valve, seconds = self.check(rack)
        token = caller.set(Caller("rinse"))
        try:
            with trio.move_on_after(1.1 * seconds + _SPARE):
                if valve and self.port:
                    await valve.select(self.port)
                await pump.rate.set(self.rate)
                return f"rinsed with {await pump.dispense(self.volume):.4g} after the fault"
            return "the rinse after the fault took too long, and was stopped"
        except StrettoError as error:
            return f"the rinse after the fault failed: {error}"
        finally:
            caller.reset(token)
