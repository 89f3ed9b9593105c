"""The interactive shell, and the few functions that a protocol saved from it may import."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .awaiting import awaited, awaiting_anywhere, entered, iterated, later, opened
    from .jobs import background_jobs

__all__ = [
    "awaited",
    "awaiting_anywhere",
    "background_jobs",
    "entered",
    "iterated",
    "later",
    "opened",
]


def __getattr__(name: str) -> Any:
    # Loaded on use, so that the rig's process is under way before anything heavy is imported.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = ".jobs" if name == "background_jobs" else ".awaiting"
    return getattr(import_module(module, __name__), name)
