"""Aligns a beamline, and scans its sample each time that it has changed.

stretto run examples/tomography.py --rig sessions/demos/beamline.toml --out run
stretto reconstruct run --out volume.tif
"""

from stretto.control.protocols import step
from stretto.control.scans import autofocus


@step("Set up")
async def set_up(rig) -> None:
    await rig.shutter.open()
    await autofocus(rig.focus.position, "80 um", points=9, budget=16)
    print(f"Aligned to {await rig.tomography.align()}.")


@step("Scan {number}")
async def scan(rig, number: int, projections: int) -> None:
    if number > 1:
        await rig.tomography.wait_for_change(timeout="1 h")
    print(f"Scan {number} has {await rig.tomography.scan(projections)}.")


async def protocol(rig, projections: int = 250, scans: int = 1) -> None:
    """Focuses, aligns and scans. Darks and flats are taken when they are needed.

    Parameters
    ----------
    projections
        In half a turn. More than 1.6 for each column of the detector add no detail.
    scans
        Each after the first waits for the sample to change.
    """
    await rig.source.on()
    await set_up(rig)
    for number in range(1, scans + 1):
        await scan(rig, number, projections)
