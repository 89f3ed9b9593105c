"""Takes back what a job has started. A device that fails or hangs holds up no other."""

from collections.abc import Sequence

import trio

from ...devices import Caller, Device, Rack

Undo = Sequence[tuple[Device, str]]
"""Devices and their commands, oldest first."""

_STRAGGLING = 10.0
"""Seconds to wait for a cancelled call whose driver cannot be interrupted."""


def _in_order(undo: Undo) -> Undo:
    latest_first = undo[::-1]
    return sorted(latest_first, key=lambda entry: entry[0].safe_order)


@trio.lowlevel.enable_ki_protection
async def take_back_all(rack: Rack, undo: Undo) -> dict[str, str]:
    """Makes the whole rig safe as well. Returns why each device that may still be on is so."""
    async with trio.open_nursery() as nursery:
        nursery.start_soon(rack.make_safe)
        for device, command in _in_order(undo):
            if not device.by_hand:  # a person is asked once, by the safe state
                await rack.take_back(device, command)
    return rack.not_undone | rack.unsafe


@trio.lowlevel.enable_ki_protection
async def take_back(rack: Rack, undo: Undo, job: Caller) -> dict[str, str]:
    """Leaves the other devices alone, and returns the same."""
    failures: dict[str, str] = {}

    def busy(device: Device) -> bool:
        return any(c.device is device and c.caller.within(job) for c in rack.gate.under_way)

    async def send(device: Device, command: str) -> None:
        if device.by_hand or (failure := await rack.take_back(device, command)):
            failure = await rack.secure(device) if device.has_safe_state() else "it was not undone"
        if failure:
            failures[device.name] = rack.not_undone.get(device.name, failure)

    @trio.lowlevel.enable_ki_protection
    async def see_to(device: Device, command: str, done: trio.Event) -> None:
        again = busy(device) and not device.by_hand
        await send(device, command)
        done.set()
        if again:  # the call may switch it on after the stop
            with trio.move_on_after(_STRAGGLING):
                while busy(device):  # noqa: ASYNC110
                    await trio.sleep(0.002)
            await send(device, command)

    async with trio.open_nursery() as nursery:
        for device, command in _in_order(undo):
            nursery.start_soon(see_to, device, command, done := trio.Event())
            with trio.move_on_after(0.1):
                await done.wait()
    return failures
