"""Spares a resume the `trio.sleep` and `time.sleep` that came before a finished step.

They would be waited out again, for hours and with the light already back on.
"""

import functools
import time

import trio

from .place import is_timed, present


def skip_past_sleeps() -> None:
    """For a process that runs one protocol and nothing else."""
    trio_sleep, time_sleep = trio.sleep, time.sleep

    @functools.wraps(trio_sleep)
    async def sleep(seconds: float) -> None:
        await trio_sleep(0 if _is_past() else seconds)

    @functools.wraps(time_sleep)
    def block(seconds: float) -> None:
        time_sleep(0 if _is_past() else seconds)

    trio.sleep, time.sleep = sleep, block


def _is_past() -> bool:
    place = present.get()
    return bool(place and trio.lowlevel.in_trio_task() and place.next_step() and not is_timed())
