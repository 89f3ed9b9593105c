"""Talking to instruments."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .core.conversions import load_units
    from .core.device import Description, Device, Member, command, stream
    from .core.errors import (
        AccessError,
        DeviceError,
        InterlockError,
        InUseError,
        LimitError,
        LinkError,
        StateError,
        StrettoError,
        UnitError,
        UnsafeError,
    )
    from .core.events import Event, Events, plain
    from .core.frames import FrameInfo, Slots
    from .core.gate import Call, Caller, Gate, caller
    from .core.parameters import Reading, Receipt, Setting, nearest_step
    from .core.rack import Rack, open_rack, ungrouped
    from .core.toml import parse_toml
    from .core.units import Amount, Quantity, difference, magnitude, quantity
    from .families.camera import Camera
    from .families.laser import Laser
    from .families.pump import Pump
    from .families.shutter import Shutter
    from .families.stage import Stage, StageStatus
    from .families.temperature import TemperatureController
    from .families.valve import Valve

__all__ = [
    "AccessError",
    "Amount",
    "Call",
    "Caller",
    "Camera",
    "Description",
    "Device",
    "DeviceError",
    "Event",
    "Events",
    "FrameInfo",
    "Gate",
    "InUseError",
    "InterlockError",
    "Laser",
    "LimitError",
    "LinkError",
    "Member",
    "Pump",
    "Quantity",
    "Rack",
    "Reading",
    "Receipt",
    "Setting",
    "Shutter",
    "Slots",
    "Stage",
    "StageStatus",
    "StateError",
    "StrettoError",
    "TemperatureController",
    "UnitError",
    "UnsafeError",
    "Valve",
    "caller",
    "command",
    "difference",
    "load_units",
    "magnitude",
    "nearest_step",
    "open_rack",
    "parse_toml",
    "plain",
    "quantity",
    "stream",
    "ungrouped",
]
_MODULES = """
    core.errors core.frames core.toml core.conversions core.units core.events core.gate
    core.parameters core.device core.rack families.camera families.laser families.pump
    families.shutter families.stage families.temperature families.valve
"""


def __getattr__(name: str) -> Any:
    # Loaded on use, the lightest first, so that work on files does not wait for trio.
    if name in __all__:
        for place in _MODULES.split():
            if hasattr(module := import_module(f".{place}", __name__), name):
                return globals().setdefault(name, getattr(module, name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
