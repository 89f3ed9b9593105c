"""Stretto without `async`: `open_rig`, and a plain counterpart of every building block."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from ...control import feedback, protocols, scans
from ...devices import StateError
from ..queue import fetching
from .mirror import call, portal_of
from .rig import BlockingRig, connect, open_portals, open_rig

_BLOCKS = {
    protocols: "ask dispense pause_when ramp rinse sheet wait_until",
    feedback: "clip on pid when",
    scans: "autofocus latest_scan live lock maximise minimise scan set_angle stash sweep within",
}


def _counterpart(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def blocking(*args: Any, **kwargs: Any) -> Any:
        named = filter(None, map(portal_of, (*args, *kwargs.values())))
        if portal := next(named, open_portals[-1] if open_portals else None):
            return call(portal, function, args, kwargs)
        if inspect.iscoroutinefunction(function):
            raise StateError(f"{function.__name__} needs a rig: call `open_rig` first")
        return function(*args, **kwargs)

    return blocking


_blocks = {
    name: _counterpart(getattr(package, name))
    for package, names in _BLOCKS.items()
    for name in names.split()
}
globals().update(_blocks)
fetch = _counterpart(fetching.fetch)
__all__ = ["BlockingRig", "connect", "fetch", "open_rig"]
__all__ += _blocks  # pyright: ignore[reportUnsupportedDunderAll]
