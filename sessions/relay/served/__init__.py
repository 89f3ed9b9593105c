"""Drivers for devices that another computer serves."""

from .camera import ServedCamera
from .families import (
    ServedBath,
    ServedDevice,
    ServedLaser,
    ServedPump,
    ServedShutter,
    ServedStage,
    ServedValve,
)

__all__ = [
    "ServedBath",
    "ServedCamera",
    "ServedDevice",
    "ServedLaser",
    "ServedPump",
    "ServedShutter",
    "ServedStage",
    "ServedValve",
]
