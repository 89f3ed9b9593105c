"""The devices that every session has, beside `safety` and those of its rig file."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from ..control.feedback import Reactions
from ..devices import Device
from .frames import Frames

if TYPE_CHECKING:
    from .session import Session

BUILT_IN: dict[str, Callable[["Session"], Device | None]] = {
    "journal": lambda s: s.journal,
    "frames": lambda s: Frames(s.rings) if s.rings else None,
    "reactions": lambda s: Reactions(s.rack, s.rings, lambda: s.run and s.run.path),
}
