"""The demo. It is an ordinary protocol: `stretto run` takes it as it is."""

from typing import TYPE_CHECKING

import trio

if TYPE_CHECKING:
    from .. import Rig


async def protocol(rig: "Rig", seconds: float = 14) -> None:
    """Counts particles on the simulated bench, and knocks on the table half way through."""
    print("Warming the bath to 25 °C.")
    await rig.bath.setpoint.set("25 degC")
    await rig.bath.wait_until_stable(within="0.2 K", hold="0.3 s")

    print("Switching the laser on, and tuning the exposure.")
    await rig.laser.power.set("10 mW")
    await rig.laser.on()
    print(f"The exposure has settled at {await rig.exposure.tune():.2f}.")

    await rig.pump.rate.set("50 uL/min")
    async with rig.counter.counting(f"{seconds} s", all_states=True) as landings:
        print(f"Pumping the sample, and counting for {seconds:g} s.")
        await rig.pump.start()
        # Just after a landing, if one comes, so that the knock has something to withdraw.
        half_way = trio.current_time() + seconds / 2
        with trio.move_on_at(half_way + seconds / 20):
            async for landing in landings:
                if landing.state == "provisional" and trio.current_time() > half_way:
                    break
        print("A knock on the table!")
        await rig.bench.knock()
        async for _ in landings:
            pass
    await rig.pump.stop()
    await rig.laser.off()
    print(f"Pumped {await rig.pump.delivered.get():.1f}. The pump is stopped and the laser is off.")
