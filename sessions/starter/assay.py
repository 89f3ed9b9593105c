"""A first protocol. Run it with: stretto run assay.py --rig rig.toml"""

from typing import Any


async def protocol(rig: Any, power: str = "10 mW", duration: str = "3 s") -> None:
    """Counts the particles that land while the sample flows."""
    print(f"The bath is at {await rig.bath.temperature.get():.1f}.")

    await rig.laser.power.set(power)
    await rig.laser.on()
    await rig.exposure.tune()

    await rig.pump.rate.set("50 uL/min")
    async with rig.counter.counting(duration) as landings:
        await rig.pump.start()
        async for landing in landings:
            print(
                f"A landing in frame {landing.frame}, at x = {landing.x:.0f}, y = {landing.y:.0f}"
            )

    # However a protocol ends, the rig is made safe. These two only do it sooner.
    await rig.pump.stop()
    await rig.laser.off()
