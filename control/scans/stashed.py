"""Settings as they were, in the rig's process, and the rules for putting them back."""

import math
from collections.abc import AsyncGenerator, Iterable
from contextlib import asynccontextmanager
from typing import Any

import trio

from ...devices import Event, Quantity, Setting, StrettoError, caller, quantity
from ..conditions import as_text
from ..protocols import ended
from ..safety.locks import Deputy

PATIENCE = 3.0
"""Seconds for putting settings back after a cancellation or an error. A stop may be waiting."""
WINDING_DOWN = 1.0
"""Seconds for which a stopped job's outputs are given to come to rest."""


def moves(setting: Setting) -> bool:
    """Whether setting it starts something that takes its time, such as a move."""
    rules = setting.rules
    return bool(rules.undo) or rules.timeout == math.inf or setting.device.by_hand


class Stashed:
    """What `stashing` found."""

    def __init__(self, values: dict[Setting, Any]) -> None:
        self.values, self.job = values, caller.get()
        self._stops = {setting: setting.device.stops for setting in values}
        self._names = {f"{s.device.name}.{s.name}": s for s in values}
        self._due = dict.fromkeys(filter(moves, values))  # which commands change, too

    def notice(self, event: Event) -> None:
        if setting := self._names.get(event.source):
            self._due[setting] = None

    def found(self) -> dict[str, Any]:
        """The values as plain data, by name."""
        return {name: as_text(self.values[setting]) for name, setting in self._names.items()}

    def take_over(self, found: dict[str, Any]) -> None:
        """After a resume: what is put back is what the block had found the first time."""
        for name, value in found.items():
            numeric = isinstance(self.values[setting := self._names[name]], Quantity)
            self.values[setting] = quantity(value) if numeric and value else value
            self._due[setting] = None

    def stopped(self, setting: Setting) -> bool:
        """Whether its device has been stopped since."""
        return setting.device.stops != self._stops[setting]

    def keep(self) -> None:
        """Leaves everything as it is now."""
        self._due.clear()

    async def restore(self, *, cut_short: bool = False) -> None:
        """Puts back what has changed, the latest first. It goes on past one that fails."""
        failures: dict[Setting, StrettoError] = {}
        # Twice, because one setting can bound another, as a frame rate does an exposure.
        for _ in range(2):
            failures.clear()
            for setting in reversed(list(self._due)):
                try:
                    await self._put_back(setting, cut_short)
                except StrettoError as error:
                    failures[setting] = error
                    if not moves(setting):
                        continue
                del self._due[setting]
            if any(map(moves, failures)):
                break
        self._due.clear()
        for setting, error in failures.items():
            error.args = (f"{error}; so it is not back at {self.values[setting]}",)
            if not cut_short:
                raise error
            setting.device.warn(str(error))

    async def _put_back(self, setting: Setting, cut_short: bool) -> None:
        device, before = setting.device, self.values[setting]
        if before is None or (present := await setting.get()) == before:
            return
        if moves(setting):
            harmless = not cut_short
        elif setting.is_switch:
            harmless = not (self.stopped(setting) or ended(self.job))
        elif cut_short and device.undos() and before > present:
            with trio.move_on_after(WINDING_DOWN * ended(self.job)):
                while device.state.value not in device.resting:  # noqa: ASYNC110
                    await trio.sleep(0.005)
            harmless = device.state.value in device.resting or not self.stopped(setting)
        else:
            harmless = True
        if harmless:
            await setting.set(before)
        else:
            device.warn(
                f"after an interruption, its {setting.name} stays at {present}; it was {before}"
            )


@asynccontextmanager
async def stashing(settings: Iterable[Setting]) -> AsyncGenerator[Stashed]:
    """What the block has not restored or kept is put back as it ends, if that starts nothing."""
    stashed = Stashed({setting: await setting.get() for setting in settings})
    with next(iter(stashed.values)).device.events.listening(stashed.notice, "set"):
        try:
            yield stashed
        finally:
            token = caller.set(Deputy("stash", stashed.job))
            try:
                with trio.move_on_after(PATIENCE, shield=True):
                    await stashed.restore(cut_short=True)
            finally:
                caller.reset(token)
