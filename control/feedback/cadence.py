"""How long to wait for a camera's next frame."""

from ...devices import Camera, Quantity, Setting, magnitude


def frame_timeout(camera: Camera) -> float:
    """Returns the seconds of silence after which frames have stopped, as opposed to being slow."""
    return 3 + 3 * frame_period(camera) + camera.trigger_timeout


def frame_period(camera: Camera) -> float:
    """Returns the seconds from one frame to the next, or 0 where the camera does not say."""
    rate, exposure = _value(camera, "frame_rate", "Hz"), _value(camera, "exposure", "s")
    return max(1 / rate if rate else 0, exposure)


def _value(camera: Camera, name: str, unit: str) -> float:
    setting: Setting | None = getattr(camera, name, None)
    if setting is None or setting.value is None:
        return 0
    return magnitude(Quantity(setting.value, setting.unit or ""), unit)
