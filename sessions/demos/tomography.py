"""The demo of tomography. It is an ordinary protocol, for the rig in beamline.toml."""

# A protocol is no part of a package, so it imports by the names that are installed.
# pyright: basic, reportMissingImports=false

from typing import TYPE_CHECKING

import trio
from stretto.control.protocols import together
from stretto.control.scans import autofocus

if TYPE_CHECKING:
    from .. import Rig


async def protocol(rig: "Rig", seconds: float = 3) -> None:
    """Focuses, aligns and scans a seed, and scans it again once something in it has moved."""
    tomography, grain = rig.tomography, rig.beamline.motion
    await rig.source.on()
    await rig.shutter.open()
    best = await autofocus(rig.focus.position, "80 um", points=9, budget=18)
    await rig.shutter.shut()
    print(f"The focus is at {best.at['focus.position']:.0f}.")

    print("Taking darks and flats, and aligning the axis.")
    print(f"What is left: {await tomography.align()}.")

    print("Scanning in steps, until the slice no longer improves.")
    print(f"It took {await tomography.step_scan(400, until='25 %')}.")

    async def stir() -> None:
        await trio.sleep(1)
        print("A grain in the sample starts to move!")
        await grain.set("400 um/s")

    print("Waiting for the sample to change.")
    await together(tomography.wait_for_change(timeout="1 min"), stir())
    pace = await tomography.choose_frame_rate()
    print(f"The frame rate is now {pace}.")

    await grain.set("0 um/s")
    print("The grain has come to rest. Scanning while the stage turns.")
    scan = await tomography.scan(max(round(seconds * pace.frame_rate_hz), 3))
    print(f"It took {scan}. The slice was ready {1000 * scan.delay_s:.0f} ms after the last.")
    await rig.source.off()
    print(f"For all slices: stretto reconstruct {await rig.journal.folder.get()} --out seed.tif")
