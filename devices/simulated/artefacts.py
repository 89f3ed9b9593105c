"""The settings of the image model: what particles look like, and what gets in their way."""

from typing import Annotated, Literal, get_args

import msgspec

Upset = Literal["knock", "jump", "bubble", "dry", "front"]
Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Count = Annotated[int, msgspec.Meta(ge=0, le=10_000)]
Sigma = Annotated[float, msgspec.Meta(ge=0.5, le=20)]
Snr = Annotated[float, msgspec.Meta(gt=0, le=100)]
Frames = tuple[Annotated[int, msgspec.Meta(ge=0)], ...]


class Artefacts(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """Strengths are fractions of the background, and 0 switches an artefact off."""

    snr: tuple[Snr, Snr] = (1.5, 5.0)
    """The faintest and strongest step at a spot's centre, over one well-lit frame's noise there."""
    sigma: tuple[Sigma, Sigma] = (2.2, 2.8)
    """The narrowest and widest spot, in pixels."""
    polarity: Literal["bright", "dark"] = "bright"
    elongation: Annotated[float, msgspec.Meta(ge=1, le=4)] = 1.0
    """A spot's length over its width."""
    lobes: Fraction = 0.0
    """A bright lobe on one side of a spot and a dark one on the other, relative to its core."""
    rings: Fraction = 0.0
    """A train of rings on one side of a spot, relative to its core."""
    defocus: Annotated[float, msgspec.Meta(ge=0, le=4)] = 0.0
    """How much wider spots are at the right edge than at the left: 1 is twice as wide."""
    passers: Annotated[float, msgspec.Meta(ge=0, le=10)] = 0.0
    """Particles a frame that show for a few frames and do not bind."""

    unevenness: Fraction = 0.45
    """How much darker the dimmest part of the field is than the brightest."""
    roughness: Annotated[float, msgspec.Meta(ge=0, le=0.2)] = 0.03
    """The film's fine texture, which moves with a knock."""
    stripes: Fraction = 0.0
    fringes: Fraction = 0.0
    speckle: Annotated[float, msgspec.Meta(ge=0, le=0.2)] = 0.0
    """A pattern at the scale of a spot that becomes another one in 1,000 frames."""
    filling: Fraction = 0.0
    """The film brightens in patches by up to this much, most of it within 5,000 frames."""
    flicker: Annotated[float, msgspec.Meta(ge=0, le=0.1)] = 0.003
    drift: Annotated[float, msgspec.Meta(ge=0, le=0.5)] = 0.01
    specks: Count = 6
    """Overexposed spots."""
    dust: Count = 4
    dead_pixels: Count = 12
    status_line: bool = True

    knocks: Frames = ()
    """The frames at which the table is knocked. The next four are lists of frames, too."""
    jumps: Frames = ()
    bubbles: Frames = ()
    dry: Frames = ()
    fronts: Frames = ()
    shake: Annotated[float, msgspec.Meta(ge=0, le=10)] = 0.6
    """How far a knock moves the image at most, in pixels."""

    full_well: Annotated[float, msgspec.Meta(ge=1000, le=1e9)] = 30_000.0
    """Electrons at full scale, which sets the shot noise."""
    black: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 0
    """The counts that the camera adds to every pixel."""

    def upsets(self) -> list[tuple[Upset, int]]:
        """Returns each planned upset with its first frame."""
        planned = (self.knocks, self.jumps, self.bubbles, self.dry, self.fronts)
        kinds = zip(get_args(Upset), planned, strict=True)
        return [(kind, frame) for kind, frames in kinds for frame in frames]
