"""What typed code calls as it runs: each call, `with` and `for` is a numbered site.

What their values turned out to need is kept, and tells where a saved protocol needs its keywords.
"""

import ast
import sys
import time
from collections.abc import Callable
from typing import Any

import greenback
import trio

from .awaiting import Need, awaited, entered, iterated, later, need_of, opened, uncalled


def site_of(node: ast.AST) -> int:
    return vars(node)["site"]


class Sites:
    """Gives each value what it needs, and remembers that."""

    later, uncalled = staticmethod(later), staticmethod(uncalled)

    def __init__(
        self,
        hold: Callable[[Any, str], object],
        beside: Callable[[Any], Any],
        pressed: Callable[[], bool],
    ) -> None:
        self.needs: list[Need] = []
        """All that each site has needed. Nothing at all, if it never ran."""
        self._plain: list[type | None] = []
        self._hold, self._beside, self._pressed = hold, beside, pressed

    def mark(self, node: ast.AST) -> None:
        vars(node)["site"] = len(self.needs)
        self.needs.append(Need(0))
        self._plain.append(None)

    def call(self, site: int, value: Any) -> Any:
        if value.__class__ is self._plain[site]:  # all that a loop over numbers pays
            return value
        if Need.AWAIT not in self._note(site, value):
            self._plain[site] = value.__class__
        return awaited(value)

    async def explicit(self, site: int, value: Any) -> Any:
        """For a call with an `await`, which a plain `def` that waits inside does not need."""
        return await value if self._note(site, value) & (Need.AWAIT | Need.HOLD) else value

    def sleeper(self, function: Any) -> Any:
        """`time.sleep` need not block: other tasks can go on, and a job can be cancelled."""
        return _sleep if function is time.sleep and _can_wait() else function

    def statement(self, site: int, value: Any, source: str, kept: bool) -> Any:
        """A block that nobody is going to enter is held open in the background."""
        need = need_of(value.__class__)
        if Need.HOLD in need or (Need.ENTER in need and not kept):
            self.needs[site] = Need.HOLD
            return self._hold(value, source)
        return value

    def entered(self, site: int, value: Any) -> Any:
        return entered(self.block(site, value))

    def block(self, site: int, value: Any) -> Any:
        return self._beside(value) if Need.HOLD in self._note(site, value) else value

    def opened(self, site: int, value: Any) -> Any:
        self._note(site, value)
        return opened(value)

    def iterated(self, site: int, value: Any) -> Any:
        self._note(site, value)
        return iterated(value)

    def catching(self, kinds: Any = BaseException) -> Any:
        """To a call that waits, Ctrl-C comes as a cancellation. Its handlers must still run."""
        every: Any = kinds if kinds.__class__ is tuple else (kinds,)
        return (*every, trio.Cancelled) if KeyboardInterrupt in every and self._pressed() else kinds

    def pass_on(self) -> None:
        """Follows each `except`, or a loop around one that catches all could never be stopped."""
        if isinstance(error := sys.exception(), trio.Cancelled | KeyboardInterrupt):
            raise error

    def _note(self, site: int, value: object) -> Need:
        self.needs[site] |= (need := need_of(value.__class__))
        return need


def _can_wait() -> bool:
    return trio.lowlevel.in_trio_task() and greenback.has_portal()


def _sleep(seconds: float) -> None:
    awaited(later(trio.sleep, seconds))
