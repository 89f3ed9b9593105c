"""The bench as a device: its sample, and the knocks and faults that can be injected."""

from collections.abc import Mapping
from typing import Annotated, Any, get_args

import msgspec

from ..core.device import Device, command
from ..core.errors import LimitError, StrettoError
from ..core.parameters import Setting
from ..core.units import magnitude
from .artefacts import Artefacts, Upset
from .model import Fault, Model, View


class Bench(Device):
    """A physical model, to which the rig's simulated devices all attach."""

    family = "bench"
    guarded = False
    model: Model

    @command()
    async def drop_frames(self, count: int) -> None:
        """Makes the camera lose its next frames."""
        if type(count) is not int or count < 1:
            raise LimitError(f"{count!r} is not a number of frames")
        for view in self.model.views:
            view.losses.append(count)

    @command()
    async def inject(self, device: str, fault: Fault) -> None:
        """From now on, a device "fails" or "hangs" in all it does, until its fault is "none"."""
        _check(device, tuple(self.model.faults))
        _check(fault, get_args(Fault))
        self.model.faults[device] = fault


class SimulatedBench(Bench):
    """A gold film under a flow cell. The rig's simulated devices all attach to it."""

    def __init__(
        self,
        seed: Annotated[int, msgspec.Meta(ge=0)] | None = None,
        concentration: str = "1e8/mL",
        artefacts: Artefacts | None = None,
        focus: str = "0 um",
        resonance: str = "1 deg",
    ) -> None:
        super().__init__()
        self.concentration = Setting(write=self._fill, unit="1/mL", limits=(0, 1e12))
        self.concentration.value = self.concentration.check(concentration)
        self.model = Model(artefacts or Artefacts(), self.concentration.value, seed)
        self.model.focus = magnitude(focus, "um")
        self.model.resonance = magnitude(resonance, "deg")

    @command()
    async def knock(self) -> None:
        """Knocks on the table."""
        self._begin("knock")

    @command()
    async def upset(self, kind: Upset) -> None:
        """Starts a "jump" of brightness, a "bubble", a "dry" cell or a liquid "front"."""
        _check(kind, get_args(Upset))
        self._begin(kind)

    @command()
    async def truth(self) -> list[dict[str, Any]]:
        """Returns what has really landed in front of the first camera."""
        return [p._asdict() for view in self._views()[:1] for p in view.landed.copy()]

    def _views(self) -> list[View]:
        return [view for view in self.model.views if isinstance(view, View)]

    def _begin(self, kind: Upset) -> None:
        for view in self._views():
            view.upsets.append(kind)

    async def _fill(self, concentration: float) -> None:
        self.model.fill(self.events.now(), concentration)


class Attached(Device):
    """A device on the rig's bench, or on a default one where the rig names none."""

    guarded = False
    model: Model

    def link(self, devices: Mapping[str, Device]) -> None:
        benches = [d for d in devices.values() if isinstance(d, Bench)]
        if len(benches) > 1:
            names = " and ".join(bench.name for bench in benches)
            raise StrettoError(f"A rig can have one simulated bench, but has {names}.")
        linked = [d for d in devices.values() if isinstance(d, Attached) and hasattr(d, "model")]
        self.model = (benches or linked or [SimulatedBench()])[0].model
        self.model.faults[self.name] = "none"


def _check(given: str, choices: tuple[str, ...]) -> None:
    if given not in choices:
        raise StrettoError(f"{given!r} is not one of {', '.join(map(repr, choices))}")
