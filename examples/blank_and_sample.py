"""Counts a blank with the pump at rest, then a measured dose of sample.

stretto run examples/blank_and_sample.py --volume "10 uL"
"""


async def protocol(rig, volume: str = "5 uL", blank: str = "3 s") -> None:
    """Compares the landings in a dose of sample with those in a blank."""
    await rig.laser.power.set("10 mW")
    await rig.laser.on()
    await rig.exposure.tune()

    tally = await rig.counter.count(blank)
    print(f"Blank: {tally.confirmed} landings in {tally.valid_frames} valid frames.")

    await rig.pump.rate.set("100 uL/min")
    async with rig.counter.counting():
        dose = await rig.pump.dispense(volume)
    print(f"Sample: {await rig.counter.confirmed.get()} landings from {dose:.1f}.")
