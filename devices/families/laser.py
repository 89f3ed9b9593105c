"""Lasers: off, on or at fault. The safe state is off."""

from ..core.device import command
from ..core.parameters import Setting
from .output import Output


class Laser(Output):
    """A light source with a power and a switch."""

    family = "laser"
    safe_order = 0
    power: Setting

    def __init__(self) -> None:
        super().__init__("off")

    @command(undo="off")
    async def on(self) -> None:
        """Switches the light on, unless the power that the laser holds is past its limits."""
        await self._switch_on(self.power)
        self.enter("on")

    @command(stops=True)
    async def off(self) -> None:
        """Switches the light off."""
        await self.make_safe()

    async def make_safe(self) -> None:
        await self._switch(False)
        self.enter("off")
