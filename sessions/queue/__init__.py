"""What a server does by itself: it runs installed protocols in turn, and hands out their runs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .device import Queue
    from .fetching import fetch
    from .runs import Runs

__all__ = ["Queue", "Runs", "fetch"]
_MODULES = {"Queue": ".device", "Runs": ".runs", "fetch": ".fetching"}


def __getattr__(name: str) -> Any:
    # Loaded on use, because only a server has these devices, and a protocol's process needs none.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
