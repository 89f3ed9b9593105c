"""Decides when a stretch of counting cannot go on, so that nobody waits for ever."""

from collections.abc import Iterable

from ...acquisition import Tally
from ...devices import Camera, Device, Event, Pump
from ..feedback import Lighting, frame_timeout

TICK = 0.05
"""Waits are counted in ticks, so that a stall of this whole process is blamed on no device."""
ANSWERING = 20.0
"""Seconds that the detector may take for one batch."""


class Watchdog:
    """Is told of events, tallies and ticks, and names what stands in the way."""

    def __init__(
        self, camera: Camera, devices: Iterable[Device], patience: float, blind_limit: float
    ) -> None:
        self._camera, self._lighting = camera, Lighting(devices := list(devices))
        self._pumps = [device for device in devices if isinstance(device, Pump)]
        self._patience, self._blind_limit = patience, blind_limit
        self._mishap = ""
        self._tally = Tally()
        self._frame: int | None = None
        self._silence = self._analysing = self._darkness = self._blindness = 0.0

    def notice(self, event: Event) -> None:
        name = self._camera.name
        if event.kind == "fault":
            self._mishap = self._mishap or f"{event.source} failed: {event.data['error']}"
        elif event.source == f"{name}.state" and event.data["value"] == "idle":
            self._mishap = self._mishap or f"{name} was stopped"

    def hear(self, tally: Tally) -> None:
        self._analysing = 0
        if tally.valid_frames != self._tally.valid_frames:
            self._blindness = 0
        self._tally = tally

    def tick(self, frame: int | None, analysing: bool, seconds: float = TICK) -> None:
        """`frame` is any number that moves when the camera publishes a frame."""
        self._silence = self._silence + seconds if frame == self._frame else 0
        self._analysing = self._analysing + seconds if analysing else 0
        self._darkness = self._darkness + seconds if self._lighting.dark else 0
        if not (self._camera.triggered_by and self._silence > 1):  # It only waits for a trigger.
            self._blindness += seconds
        if self._camera.gate.stopwatch.paused:  # which may well be dark
            self._darkness = self._blindness = 0
        self._frame = frame

    @property
    def detector_hangs(self) -> bool:
        return self._analysing > ANSWERING

    def obstacle(self) -> str:
        """Why counting cannot go on, if it cannot."""
        if self._mishap:
            return self._mishap
        if self._silence > frame_timeout(self._camera):
            remedy = "the camera and its cable"
            if self._camera.triggered_by:
                remedy = "its trigger, or raise its `trigger_timeout`"
            return (
                f"no frame has come from {self._camera.name} for {self._silence:.0f} s; "
                f"check {remedy}"
            )
        if self._darkness > self._patience and (dark := self._lighting.dark):
            return (
                f"the {dark.thing} has been {dark.state} for {self._patience:g} s; "
                f"{dark.remedy} before counting"
            )
        if self._blindness > self._blind_limit:
            why = self._tally.spoiled_by or "none reaches the detector; check the disk"
            return (
                f"no frame has been valid for {self._blind_limit:g} s ({why}); "
                "remove the cause, or raise `blind_limit`"
            )
        return ""

    @property
    def flow_stopped(self) -> bool:
        """Whether there are pumps, and none of them pumps."""
        flowing = [p.state.value != "stopped" and p.rate.value != 0 for p in self._pumps]
        return bool(flowing) and not (any(flowing) or self._camera.gate.stopwatch.paused)
