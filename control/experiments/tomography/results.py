"""What the tomograph's commands return. A dry run leaves NaN for all that takes pixels."""

import math

import msgspec


class Scan(msgspec.Struct, frozen=True):
    """A scan that has been recorded."""

    recording: int
    """Its id in the run."""
    projections: int
    lost: int
    """Frames that never came, or whose angle was in doubt."""
    centre: float = math.nan
    """The column that saw the axis."""
    delay_s: float = math.nan
    """From the end of the last exposure until the slice was ready."""
    change: float = math.nan
    """With `until`: by what share of its root mean square the last pass changed the slice."""

    def __str__(self) -> str:
        lost = f" ({self.lost:,} lost)" * bool(self.lost)
        return f"{self.projections:,} projections{lost}, about column {self.centre:.2f}"


class Alignment(msgspec.Struct, frozen=True):
    """How far the axis is from upright, and from the detector's middle."""

    roll_deg: float = math.nan
    """Its lean within the image."""
    pitch_deg: float = math.nan
    """Its lean along the beam."""
    offset_px: float = math.nan

    def __str__(self) -> str:
        return (
            f"roll {self.roll_deg:.2f}°, pitch {self.pitch_deg:.2f}°, "
            f"{self.offset_px:.2f} pixels off centre"
        )


class Pace(msgspec.Struct, frozen=True):
    """How fast the sample changes, and the frame rate that the camera now has."""

    speed_px_s: float
    frame_rate_hz: float

    def __str__(self) -> str:
        return f"{self.frame_rate_hz:.3g} Hz, for {self.speed_px_s:.3g} pixels a second"
