"""How a device stops itself, when a call is cancelled or fails half way."""

from collections.abc import Awaitable, Callable

import trio

from ..core.device import Device
from ..core.rack import HAND_TIMEOUT


@trio.lowlevel.enable_ki_protection
async def halt_or_fail(device: Device, halt: Callable[[], Awaitable[None]]) -> None:
    """Shielded and bounded in time. Nobody may be there to see an error, so that is a fault."""
    try:
        with trio.fail_after(HAND_TIMEOUT if device.by_hand else 10, shield=True):
            await halt()
    except Exception as error:
        device.fail(f"it could not be made safe: {str(error) or 'no answer'}")
