"""Which frames show the rig as it is after a call."""

import msgspec

from ...devices import Camera, FrameInfo, Setting
from ..feedback import frame_timeout
from ..feedback.disturbances import MARGIN

LATENCY = 0.25
"""Seconds by which a frame's time may be late, which spares a slow camera the whole margin."""


class Outlook(msgspec.Struct, frozen=True):
    """What the rig knows, at the time of a call, of the frames to come."""

    camera: str
    since: float | None
    """The time of the call. None for a recording, whose frames have their own times."""
    revision: int
    """Frames of an earlier one were taken with settings that have since been changed."""
    triggered: bool
    """The camera waits for `trigger`."""
    patience: float
    """Seconds of silence after which frames have stopped."""

    @classmethod
    def of(cls, camera: Camera) -> "Outlook":
        """As of now."""
        settings = [p for p in camera.parameters().values() if isinstance(p, Setting)]
        return cls(
            camera.name,
            camera.events.now() if hasattr(camera, "exposure") else None,
            max((setting.revision for setting in settings), default=0),
            camera.triggered_by == "software",
            frame_timeout(camera),
        )


class Freshness:
    """Is shown each frame in turn, and says whether all of its exposure came after the call."""

    def __init__(self, outlook: Outlook) -> None:
        self._outlook = outlook
        self._first: int | None = None

    def __call__(self, info: FrameInfo) -> bool:
        outlook = self._outlook
        delay = 0 if outlook.since is None else info.time - info.exposure - outlook.since
        if self._first is None and not delay < 0:  # unknown times pass
            self._first = info.number
        if self._first is None or info.revision < outlook.revision:
            return False
        return outlook.triggered or delay > LATENCY or info.number >= self._first + MARGIN
