"""Counts a sample at each of several temperatures, and ramps from one to the next.

stretto run examples/temperature_ramp.py --start "22 degC" --step-by "2 K" --points 3

The defaults suit the simulated rig, whose bath answers within a second. A real one wants
about `--rate "0.5 K/min" --hold "2 min"`.
"""

from stretto.control.protocols import pause_when, ramp, rinse, rinse_after_fault, step, track
from stretto.devices import quantity


@step("Light")
async def light(rig) -> None:
    await rig.laser.power.set("10 mW")
    await rig.laser.on()
    await rig.exposure.tune()


@step("Ramp to {temperature}")
async def reach(rig, temperature, rate: str, hold: str) -> None:
    await ramp(rig.bath.setpoint, temperature, rate=rate)
    await rig.bath.wait_until_stable(within="0.3 K", hold=hold)


@step("Count at {temperature}")
async def count(rig, temperature, volume: str) -> int:
    band = (temperature - "0.5 K", temperature + "0.5 K")
    async with pause_when(rig.bath.temperature, outside=band), rig.counter.counting():
        await rig.pump.dispense(volume)
    return await rig.counter.confirmed.get()


async def protocol(
    rig,
    start: str = "22 degC",
    step_by: str = "2 K",
    points: int = 3,
    rate: str = "2 K/s",
    hold: str = "0.2 s",
    volume: str = "4 uL",
) -> None:
    """Counts the landings in a dose of sample at each of a series of temperatures."""
    await rinse_after_fault(rig.pump, "10 uL", rate="600 uL/min", port="buffer")
    await light(rig)
    await rig.valve.select("sample")
    await rig.pump.rate.set("200 uL/min")
    for point in track(range(points)):
        temperature = quantity(start) + quantity(step_by) * point
        await reach(rig, temperature, rate, hold)
        print(f"{temperature}: {await count(rig, temperature, volume)} landings")
    await rinse(rig.pump, "5 uL", rate="600 uL/min", port="buffer")
