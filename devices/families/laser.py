"""Lasers: off, on or at fault. The safe state is off."""

from abc import ABC, abstractmethod

from ..core.device import Device, command
from ..core.parameters import Setting


class Laser(Device, ABC):
    """A light source with a power and a switch."""

    family = "laser"
    safe_order = 0
    power: Setting

    def __init__(self) -> None:
        super().__init__("off")

    @abstractmethod
    async def _switch(self, on: bool) -> None: ...

    @command(undo="off")
    async def on(self) -> None:
        """Switches the light on, unless the power that the laser holds is past its limits."""
        self.power.check(await self.power.get())
        await self._switch(True)
        self.enter("on")

    @command(stops=True)
    async def off(self) -> None:
        """Switches the light off."""
        await self.make_safe()

    async def make_safe(self) -> None:
        await self._switch(False)
        self.enter("off")
