"""Frames in, numbers out.

The names here load on first use, so that importing one package below does not load them all.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .compiler import *  # noqa: F403
    from .graph import *  # noqa: F403
    from .operations import *  # noqa: F403
    from .statistics import *  # noqa: F403
    from .tomography import *  # noqa: F403

_PACKAGES = ("graph", "statistics", "operations", "compiler", "tomography")


def __dir__() -> list[str]:
    modules = (import_module(f".{package}", __name__) for package in _PACKAGES)
    return [name for module in modules for name in module.__all__]


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return __dir__()
    if not name.startswith("_") and name not in (*_PACKAGES, "opencl", "landings"):
        for package in _PACKAGES:
            module = import_module(f".{package}", __name__)
            if name in getattr(module, "__all__", ()):
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
