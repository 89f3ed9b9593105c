"""The simulated laser, pump and bath."""

import random
from abc import abstractmethod

from ..core.errors import LimitError
from ..core.parameters import Reading, Setting
from ..core.units import magnitude
from ..families.laser import Laser
from ..families.pump import Pump
from ..families.temperature import TemperatureController
from .bench import Attached
from .model import Lag

ROOM = 21.0


class _Output(Attached):
    """A level that reaches the bench while a switch is on."""

    _on = False
    _level: float

    @abstractmethod
    def _deliver(self, level: float) -> None: ...

    async def connect(self) -> None:
        self._deliver(0)

    async def _set(self, level: float) -> None:
        await self.model.answer(self.name)
        self._level = level
        self._deliver(self._on * level)

    async def _switch(self, on: bool) -> None:
        await self.model.answer(self.name)
        self._on = on
        self._deliver(on * self._level)


class SimulatedLaser(_Output, Laser):
    """The image's brightness follows its power."""

    def __init__(self) -> None:
        super().__init__()
        self._level = 10.0
        self.power = Setting(write=self._set, unit="mW", value=self._level, limits=(0, 100))

    def _deliver(self, level: float) -> None:
        self.model.shine(self.events.now(), self.name, level)


class SimulatedPump(_Output, Pump):
    """A syringe pump. Landings follow its flow."""

    def __init__(self, capacity: str = "5 mL", budget: str | None = None) -> None:
        Pump.__init__(self, capacity, budget)
        self._level = 50.0
        self.rate = Setting(write=self._set, unit="uL/min", value=self._level, limits=(0, 10_000))

    def _deliver(self, level: float) -> None:
        self.model.pump(self.events.now(), self.name, level)


class SimulatedBath(Attached, TemperatureController):
    """Starts at room temperature, and follows its setpoint with the time constant `lag`."""

    def __init__(self, lag: str = "0.7 s") -> None:
        super().__init__()
        if (seconds := magnitude(lag, "s")) < 0:
            raise LimitError(f"a lag of {lag} is negative")
        self._water = Lag(ROOM, seconds)
        self.setpoint = Setting(write=self._aim, unit="degC", value=ROOM, limits=(4, 80))
        self.temperature = Reading(self._measure, unit="degC", value=ROOM)

    async def connect(self) -> None:
        self._noise = random.Random(self.model.seed)

    async def _aim(self, setpoint: float) -> None:
        await self.model.answer(self.name)
        self._water.aim(self.events.now(), setpoint)

    async def _measure(self) -> float:
        await self.model.answer(self.name)
        return round(self._water.at(self.events.now()) + self._noise.gauss(0, 0.002), 3)
