"""The options that several commands on recordings share. It is light to import."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

if TYPE_CHECKING:
    from .stretches import Request


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How to read a file.

    Parameters
    ----------
    frames
        A range such as 100:200, with the end left out.
    dataset
        Which data set, where a file holds several. For `process`, also which counting of a run.
    position
        Which stage position, from 0.
    channel
        Which channel, from 0.
    plane
        Which focal plane, from 0.
    shape
        The rows and columns of a raw file with no sidecar.
    dtype
        Its pixel type, such as uint16 or ">u2".
    """

    frames: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    dataset: str | None = None
    position: int | None = None
    channel: int | None = None
    plane: int | None = None
    shape: tuple[int, int] | None = None
    dtype: str | None = None


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class DetectorOptions:
    """What the detector is told of a recording.

    Parameters
    ----------
    settings
        A TOML file of the detector's settings, as `stretto tune` writes. Options come before it.
    polarity
        Whether particles are brighter than the film (the default) or darker, as in iSCAT.
    pixel_size
        On the film: "0.4 um", or "0.4 um, 0.9 um" for x and y. By default, what the file says.
    frame_rate
        Such as "40 Hz". By default, the file's own frame times.
    threshold
        The least score of a landing, in standard deviations of the noise.
    full_scale
        The count at which the camera saturates. By default, judged from the frames.
    black_level
        The count that a pixel reads in the dark. Contrasts are too low without it.
    averaging
        Frames to average first, for very faint spots, or "auto": the default for files.
    mask
        What to leave out: "X,Y,WIDTH,HEIGHT", or an image that is 0 elsewhere. May be repeated.
    region
        A part to count apart: "NAME=X,Y,WIDTH,HEIGHT" or "NAME=IMAGE". May be repeated.
    """

    settings: Path | None = None
    polarity: Literal["bright", "dark"] | None = None
    pixel_size: str | None = None
    frame_rate: str | None = None
    threshold: float | None = None
    full_scale: float | None = None
    black_level: float | None = None
    averaging: str | None = None
    mask: Annotated[list[str] | None, Parameter(negative=())] = None
    region: Annotated[list[str] | None, Parameter(negative=())] = None

    def request(self, device: str | None = None, outlines: bool = False) -> "Request":
        from .stretches import Request

        given = {name: value for name, value in vars(self).items() if name in Request._fields}
        return Request(**given, regions=self.region, device=device, outlines=outlines or None)


AS_STORED, DEFAULTS = FileOptions(), DetectorOptions()
