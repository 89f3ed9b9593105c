"""Stops the pump at the hundredth landing.

stretto run examples/hundredth_landing.py --rate "200 uL/min"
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
    async with rig.counter.counting() as landings:
        await rig.pump.start()
        seen = 0
        async for landing in landings:
            seen += 1
            if seen == count:
                await rig.pump.stop()
                print(f"Landing {seen} came in frame {landing.frame}.")
                break
    print(f"It took {await rig.pump.delivered.get():.1f}.")
