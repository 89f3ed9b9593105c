"""How people reach a rig."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .proxy import Rig
    from .session import open_rig

__all__ = ["Rig", "open_rig"]


def __getattr__(name: str) -> Any:
    # Loaded on use, because the command line lives in this package and must start at once.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".proxy" if name == "Rig" else ".session", __name__), name)
