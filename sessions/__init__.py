"""How people reach a rig."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .proxy import Rig
    from .queue import fetch
    from .relay.offloading import offload
    from .remote import connect
    from .session import open_rig

__all__ = ["Rig", "connect", "fetch", "offload", "open_rig"]
_MODULES = {
    "Rig": ".proxy",
    "connect": ".remote",
    "fetch": ".queue",
    "offload": ".relay.offloading",
    "open_rig": ".session",
}


def __getattr__(name: str) -> Any:
    # Loaded on use, because the command line lives in this package and must start at once.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
