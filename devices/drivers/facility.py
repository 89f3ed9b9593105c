"""What EPICS and TANGO share: a device whose parameters are a server's variables."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping

import trio

from ..core.device import Device
from ..core.errors import DeviceError, StrettoError
from ..core.parameters import Reading
from ..core.units import Quantity
from .variables import SEE_SERVER, Control, Driven, Sample, ServedSetting, Variable, Watched


class Facility(Device, ABC):
    """Variables that a table declares. A driver only fetches and stores one."""

    safe_order = 1

    def __init__(
        self,
        readings: Mapping[str, str | Watched] | None,
        settings: Mapping[str, str | Driven] | None,
    ) -> None:
        super().__init__()
        self._variables: dict[str, Variable] = {}
        self._controls: dict[str, Control] = {}
        for key, entry in (readings or {}).items():
            variable = Variable(self, Watched(entry) if isinstance(entry, str) else entry)
            self._declare(key, variable, Reading(variable.read, unit=variable.entry.unit))
        for key, entry in (settings or {}).items():
            self._controls[key] = Control(self, Driven(entry) if isinstance(entry, str) else entry)
            self._declare(key, self._controls[key], ServedSetting(self._controls[key]))
        if not self._variables:
            raise StrettoError(
                'declares nothing; add readings.NAME = "..." or settings.NAME = "..."'
            )
        safe = any(control.safe is not None for control in self._controls.values())
        vars(self)["has_safe_state"] = lambda: safe  # here the table decides

    @abstractmethod
    async def fetch(self, name: str) -> Sample:
        """Asks the server, never a cache. It finds a server that has restarted."""

    @abstractmethod
    async def store(self, name: str, number: float, seconds: float) -> None:
        """Writes a number or the index of a choice. `seconds` is how long its completion may take.

        With 0 seconds, it must not wait behind an earlier write that the server is carrying out.
        """

    async def connect(self) -> None:
        async def learn(key: str) -> None:
            parameter, first = getattr(self, key), await self._variables[key].learn()
            parameter.unit = self._variables[key].unit
            if isinstance(parameter, ServedSetting):
                parameter.adopt(first)

        await _for_all(self._variables, learn)

    async def alarms(self) -> list[str]:
        found: list[str] = []
        for variable in self._variables.values():
            try:
                if alarm := (await variable.sample(variable.source)).alarm:
                    found.append(f"{variable.source} is in alarm ({alarm}); {SEE_SERVER}")
                    continue
                await variable.read()
            except DeviceError as error:
                found.append(str(error))
        return found

    async def make_safe(self) -> None:
        await _for_all(self._controls, lambda key: self._controls[key].make_safe())

    def _declare(self, key: str, variable: Variable, parameter: Reading[Quantity]) -> None:
        if not key.isidentifier() or key[0] == "_":
            raise StrettoError(f"{key!r} cannot be a parameter; use letters, digits and _")
        if hasattr(self, key) or key in Device.__annotations__:
            raise StrettoError(f"the name {key!r} is taken; choose another, such as '{key}_2'")
        if not variable.entry.name.strip():
            raise StrettoError(f"{key} needs the name that the server knows it by")
        self._variables[key] = variable
        setattr(self, key, parameter)


async def _for_all(keys: Iterable[str], step: Callable[[str], Awaitable[None]]) -> None:
    """Takes a step for every key at once, and reports all that failed."""
    failures: list[str] = []

    async def attempt(key: str) -> None:
        try:
            await step(key)
        except Exception as error:
            failures.append(f"{key}: {error if isinstance(error, StrettoError) else repr(error)}")

    async with trio.open_nursery() as nursery:
        for key in keys:
            nursery.start_soon(attempt, key)
    if failures:
        raise DeviceError(". ".join(sorted(failures)))
