"""What lasers and pumps share: a switch that a stop always has the last word on."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from ..core.device import Device
from ..core.errors import DeviceError, LimitError, StateError
from ..core.parameters import Setting


class Output(Device, ABC):
    """A device that acts on the world while its switch is on."""

    @abstractmethod
    async def _switch(self, on: bool) -> None: ...

    async def _switch_on(
        self, level: Setting, just_before: Callable[[], None] = lambda: None
    ) -> None:
        stops = self.stops
        present = await level.get()  # it may have been left there by somebody else
        try:
            level.check(present)
        except LimitError as error:
            raise LimitError(f"its {level.name} of {error}; set that first") from None
        if self.stops == stops:
            just_before()
            try:
                await self._switch(True)
            except DeviceError:
                if self.stops == stops:  # or else it is the stop that its read-back has found
                    raise
        if self.stops != stops:
            await self.make_safe()
            raise StateError("a stop came while it was starting")
