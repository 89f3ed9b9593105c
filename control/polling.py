"""The wait between two looks of a loop that watches the rig."""

from collections.abc import Awaitable, Callable

import trio

pace = trio.lowlevel.RunVar[Callable[[float], Awaitable[None]]]("pace", default=trio.sleep)
"""A dry run replaces it by one that waits longer while nothing changes, or hours would be slow."""


def next_look(every: float) -> Awaitable[None]:
    """Waits `every` seconds. The caller must go by the clock, not by counting its looks."""
    return pace.get()(every)
