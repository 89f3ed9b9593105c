"""A client across a poor cable. It prints what is to be done to that, and waits for a line."""

import sys
from pathlib import Path

import trio
from stretto.devices import AccessError, LinkError
from stretto.sessions import connect


async def have(wish):
    print(wish, flush=True)
    await trio.to_thread.run_sync(sys.stdin.readline)


async def refusal(call):
    try:
        await call()
    except (AccessError, LinkError) as error:
        return error


async def main():
    warnings = []
    async with (
        connect(sys.argv[1], on_warning=warnings.append) as rig,
        rig.journal.follow(["trip"]) as events,
    ):
        await rig.laser.on()

        await have("delay 0.3")
        with trio.move_on_after(0.15) as patience:
            await rig.clicker.click()
        assert patience.cancelled_caught
        assert await rig.clicker.clicks.get() == 0, "it was carried out after its timeout"
        await rig.clicker.click()
        await have("delay 0")
        assert Path("laser.on").exists()  # noqa: ASYNC240

        await have("cut")
        assert isinstance(await refusal(rig.clicker.click), LinkError)
        assert isinstance(await refusal(rig.laser.state.get), LinkError)
        await have("mend once safe")
        missed = await anext(events)
        assert missed.kind == "missed" and "events were missed" in missed.data["message"], missed
        assert await rig.clicker.clicks.get() == 1, "the click in the cut cable has arrived"
        assert "was made safe" in str(await refusal(rig.pump.start))
        await rig.access.take()
        await rig.laser.on()

        await have("restart")
        assert "has restarted" in (await anext(events)).data["message"]
        assert await rig.laser.state.get() == "off"
        await rig.safety.emergency_stop()
        assert (await anext(events)).kind == "trip"
    assert "was lost" in warnings[0] and "Control was lost" in warnings[1], warnings


trio.run(main)
