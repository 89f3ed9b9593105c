"""Stops the pump at the hundredth landing.

stretto run examples/stop_at_count.py --rate "200 uL/min"
"""


async def protocol(rig, count: int = 100, rate: str = "100 uL/min") -> None:
    """Pumps until a number of particles have landed.

    Parameters
    ----------
    count
        The landing at which to stop.
    rate
        The pump's rate.
    """
    await rig.laser.power.set("10 mW")
    await rig.laser.on()
    await rig.exposure.tune()
    await rig.pump.rate.set(rate)
    await rig.pump.start()
    # The simulated tubing is full of sample from the start, so there is no need to wait for it.
    result = await rig.counter.measure("sample", count=count, dead_volume="0 uL")
    await rig.pump.stop()
    print(f"{result.count} landings took {await rig.pump.delivered.get():.1f}.")
