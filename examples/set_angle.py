"""Sets the angle of incidence on the flank of the film's resonance.

stretto run examples/set_angle.py --reflectivity 0.3
"""

from stretto.control.scans import set_angle


async def protocol(
    rig, reflectivity: float = 0.3, low: str = "-6 deg", high: str = "4 deg"
) -> None:
    """Turns to the flank below the resonance, where a particle changes the brightness.

    At the minimum itself the curve is flat, and particles hardly show.

    Parameters
    ----------
    reflectivity
        The brightness to end at, as a share of that off the resonance.
    low
        The lowest angle to look at. It must be well off the resonance.
    high
        The highest angle to look at.
    """
    await rig.laser.power.set("10 mW")
    await rig.laser.on()
    await rig.exposure.tune()
    found = await set_angle(rig.angle.position, low, high, reflectivity=reflectivity)
    await rig.exposure.tune()
    print(f"The reflectivity is {found.value:.3f} at {found.at['angle.position']:.3f}.")
