"""The simulated beamline: a parallel beam, a sample on an axis that needs aligning, a detector."""

from collections import defaultdict, deque
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..core.device import command
from ..core.parameters import Setting
from ..core.units import magnitude
from . import optics, phantom
from .artefacts import Artefacts
from .bench import Bench
from .model import WELL_LIT, Accumulation, Model
from .optics import Axis, Travel
from .patterns import Shape, blurred, illumination
from .sensor import Sensor

_LOOK = Artefacts(status_line=False, black=100, dead_pixels=4)
_DEPTH = 5 * optics.DEPTH
"""µm of defocus that blur the scintillator's image by one pixel."""
_FLICKER = 0.001


class Hutch(Model):
    """What the simulated devices of a beamline share."""

    axes = "focus", "rotation", "roll", "pitch", "lateral"

    def __init__(self, errors: dict[Axis, float], seed: int | None) -> None:
        super().__init__(_LOOK, 0, seed)
        self.grain = Accumulation()
        """µm that the sample's grain has moved."""
        self._errors = errors
        self._moves = defaultdict[tuple[Axis, str], tuple[Travel, ...]](tuple)

    def move(self, axis: Axis, stage: str, travel: Travel) -> None:
        # Earlier moves are kept for a camera that is still working on frames from before them.
        self._moves[axis, stage] = travel, *self._moves[axis, stage][:31]

    def where(self, time: float) -> dict[Axis, float]:
        """The angle of rotation, and how far all else is from aligned."""
        place: dict[Axis, float] = {"rotation": 0.0, **self._errors}
        for (axis, _), moves in self._moves.copy().items():
            place[axis] += next((m for m in moves if m.since <= time), moves[-1]).carriage(time)
        return place

    def view(self, shape: Shape, pixel: tuple[float, float]) -> "Radiograph":
        return Radiograph(self, shape, pixel)


class Radiograph:
    """The sample as one camera sees it, in the middle of each exposure."""

    def __init__(self, hutch: Hutch, shape: Shape, pixel: tuple[float, float]) -> None:
        self.losses: deque[int] = deque()
        self._hutch, self._pixel = hutch, pixel
        self._rng = rng = np.random.default_rng(hutch.seed)
        self._beam = illumination(rng, shape, 0.35)
        self._gains = 1 + 0.005 * rng.standard_normal(shape, np.float32)
        self._sensor = Sensor(shape, _LOOK, rng)
        self._drawn: object = None

    def skip_to(self, time: float) -> None:
        pass

    def expose(self, out: NDArray[Any], frame: int, start: float, end: float) -> None:
        hutch, middle = self._hutch, (start + end) / 2
        light = round(max(hutch.energy.at(end) - hutch.energy.at(start), 0) / WELL_LIT, 6)
        at, travelled = hutch.where(middle), hutch.grain.at(middle)
        if (state := (light, at, travelled)) != self._drawn:
            self._drawn = state
            turned = phantom.pose(at["rotation"], at["roll"], at["pitch"])
            sample = phantom.parts(travelled)
            image = np.exp(-phantom.project(sample, turned, at["lateral"], out.shape, self._pixel))
            if (blur := abs(at["focus"]) / _DEPTH) > 0.05:
                image = blurred(image, blur)
            self._sensor.illuminate(light * self._beam * self._gains * image)
        self._sensor.read(out, frame, 1 + _FLICKER * self._rng.standard_normal())


class SimulatedBeamline(Bench):
    """A seed on a rotation stage, in a parallel beam. The rig's simulated devices attach to it.

    `roll`, `pitch`, `lateral` and `focus` are where the stages that move those find it aligned.
    """

    def __init__(
        self,
        seed: Annotated[int, msgspec.Meta(ge=0)] | None = None,
        roll: str = "1.5 deg",
        pitch: str = "-2 deg",
        lateral: str = "-45 um",
        focus: str = "25 um",
    ) -> None:
        super().__init__()
        errors: dict[Axis, float] = {
            "roll": -magnitude(roll, "deg"),
            "pitch": -magnitude(pitch, "deg"),
            "lateral": -magnitude(lateral, "um"),
            "focus": -magnitude(focus, "um"),
        }
        self.model = self._hutch = Hutch(errors, seed)
        self.motion = Setting(write=self._stir, unit="um/s", value=0.0, limits=(0, 1e5))
        """The speed at which a grain in the sample moves up and down."""

    @command()
    async def truth(self, time: float | None = None) -> dict[str, float]:
        """The angle of rotation, and how far all else is from aligned, now or a moment ago."""
        return {**self._hutch.where(self.events.now() if time is None else time)}

    async def _stir(self, speed: float) -> None:
        self._hutch.grain.change(self.events.now(), speed)
