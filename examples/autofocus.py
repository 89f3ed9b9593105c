"""Finds the focus from the sharpness of the image.

stretto run examples/autofocus.py --reach "30 um"
"""

from stretto.control.scans import autofocus


async def protocol(rig, reach: str = "30 um") -> None:
    """Moves the stage to where the film is sharpest.

    Parameters
    ----------
    reach
        How far to look to either side. Keep the objective clear of the sample.
    """
    await rig.laser.power.set("10 mW")
    await rig.laser.on()
    await rig.exposure.tune()
    best = await autofocus(rig.stage.position, reach)
    print(f"The focus is at {best.at['stage.position']:.2f}, found in {best.points} points.")
