"""One line on what a rig is doing, from values that it already has."""

from typing import Any

from ..acquisition import Tally
from ..control.experiments import Counter
from ..devices import Camera, Laser, Pump, Quantity, Rack, Reading, TemperatureController

FRESH = 2.0
"""Seconds for which a reading passes for the present temperature."""


def status(rack: Rack) -> str | None:
    """Asks no instrument and adds nothing to the journal. None while a question has the screen."""
    if rack.gate.open_questions:
        return None
    parts: list[str] = []
    for name, device in sorted(rack.devices.items(), key=lambda item: item[1].safe_order):
        state = device.state.value
        if isinstance(device, Laser | Pump):
            level = device.power if isinstance(device, Laser) else device.rate
            active = state in ("on", "running", "dispensing")
            parts.append(f"{name} {_last(level) if active else state}")
        elif isinstance(device, TemperatureController):
            if rack.events.now() - device.temperature.time < FRESH:
                parts.append(f"{name} {_last(device.temperature, '.1f')}")
            elif device.setpoint.value is not None:
                parts.append(f"{name} set to {_last(device.setpoint)}")
        elif isinstance(device, Camera) and state == "acquiring" and hasattr(device, "exposure"):
            parts.append(f"exposure {_last(device.exposure, '.3g')}")
        elif isinstance(device, Counter) and state == "counting":
            parts.insert(0, _counts(device.tally.value))
    return " | ".join(parts)


def _counts(tally: Tally) -> str:
    text = f"{tally.confirmed} landed"
    if withdrawn := sum(tally.withdrawn.values()):
        text += f", {withdrawn} withdrawn"
    if tally.lost:
        text += f", {tally.lost} frames lost"
    return f"{text} (paused: {tally.spoiled_by})" if tally.spoiled_by else text


def _last(parameter: Reading[Any], spec: str = ".4g") -> str:
    value = parameter.value
    return "?" if value is None else format(Quantity(value, parameter.unit or ""), spec)
