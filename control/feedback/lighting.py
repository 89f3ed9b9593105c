"""Whether the rig's lasers and shutters let any light reach the sample."""

from collections.abc import Iterable
from typing import NamedTuple

from ...devices import Device, Laser, Shutter


class Darkness(NamedTuple):
    """Why there is no light, in parts that messages are made of."""

    thing: str
    state: str
    remedy: str

    def __str__(self) -> str:
        return f"the {self.thing} is {self.state}; {self.remedy} first"


class Lighting:
    """The lasers of a rig taken together, and its shutters."""

    def __init__(self, devices: Iterable[Device]) -> None:
        devices = list(devices)
        self.lasers = [device for device in devices if isinstance(device, Laser)]
        self.shutters = [device for device in devices if isinstance(device, Shutter)]

    @property
    def dark(self) -> Darkness | None:
        """There are lasers and none of them shines, or shutters and none of them is open."""
        powers = [laser.power.value for laser in self.lasers if laser.state.value == "on"]
        if self.lasers and not powers:
            return Darkness("laser", "off", "switch it on")
        if self.lasers and all(power == 0 for power in powers):
            return Darkness("laser", "off", "raise its power from zero")
        if self.shutters and all(shutter.state.value != "open" for shutter in self.shutters):
            return Darkness("shutter", "shut", "open it")
        return None
