"""Gives frames their numbers, times and settings, from the little that a camera says of them."""

import math
from typing import NamedTuple

from ...core.frames import FrameInfo

FULL = "full camera buffer"
_DRIFT = 2e-4  # Twice what two quartz clocks should differ by.
_LATEST = 5.0  # Seconds. A frame that seems older than this shows that a clock has jumped.


class Arrival(NamedTuple):
    """A buffer that has come back from a camera's library."""

    slot: int
    counter: int | None
    """The camera's count of frames. None if the frame is incomplete: then nothing is trusted."""
    clock: float = 0.0
    """The camera's time in seconds, or 0."""
    waiting: int = 0
    """How many more have arrived."""
    full: int = 0
    """Unless 0: the camera ran out of buffers after so many frames, counting this one."""


class Settings(NamedTuple):
    """What a camera was last told."""

    revision: int
    exposure: float
    cause: str = ""
    """The mark for the frames that may have been taken before or after."""
    lag: int | None = 0
    """How many frames may still be inside the camera. None: no frame at all is under way."""
    confirmed: bool = True
    """False while the camera is being told."""


class Stamper:
    """Lasts for a session, so that numbers and times rise from one start to the next."""

    def __init__(self) -> None:
        self.number = -1
        """That of the latest frame, complete or not."""
        self.rate = 0.0
        """Frames a second, since the settings last changed."""
        self._time = -math.inf
        self._waiting = 0

    def begin(self, settings: Settings) -> None:
        """A stream starts with these settings. What the last one left unread is a gap."""
        self.number += self._waiting
        self._heard = self._in_force = settings
        self._doubtful = self._waiting = self._arrived = 0
        self._counted: tuple[int, int] | None = None
        self._since: tuple[int, float] | None = None
        self._offset, self._clock = math.inf, 0.0
        self._after_full: set[int] = set()

    def stamp(
        self, arrival: Arrival | None, before: Settings, after: Settings, now: float
    ) -> FrameInfo | None:
        """Is told of each wait for a frame, with the settings at its beginning and at its end."""
        self._waiting = arrival.waiting if arrival else 0
        if after.lag is None:
            self._heard, self._doubtful, before = after, 0, after
        elif before is not self._heard:
            self._heard = before
            self._doubtful = bool(arrival) + self._waiting + (before.lag or 0)
        if not arrival:
            return None
        doubtful = self._doubtful or before is not after or not after.confirmed
        self._doubtful = max(self._doubtful - 1, 0)
        self._arrived += 1
        if arrival.full:
            self._after_full.add(self._arrived + arrival.full)
        follows_full = self._arrived in self._after_full
        self._after_full.discard(self._arrived)
        self.number = following = self.number + 1
        if arrival.counter is None:
            return None
        if self._counted:
            counter, number = self._counted
            self.number = max(following, number + _advance(counter, arrival.counter))
        self._counted = arrival.counter, self.number
        time = self._time = max(self._when(arrival.clock, now), self._time)
        if doubtful:
            return FrameInfo(self.number, time, math.nan, self._in_force.revision, after.cause)
        if after is not self._in_force or not self._since:
            self._in_force, self._since = after, (self.number, time)
        elif time > self._since[1]:
            self.rate = (self.number - self._since[0]) / (time - self._since[1])
        # Not every camera counts the frames for which it had no buffer.
        mark = FULL if follows_full and self.number == following else ""
        return FrameInfo(self.number, time, after.exposure, after.revision, mark)

    def _when(self, clock: float, now: float) -> float:
        """The camera's time on the session's clock, set by the frame that came soonest."""
        offset = self._offset + _DRIFT * (clock - self._clock)
        if not (clock > self._clock and 0 < now - clock - offset < _LATEST):
            offset = now - clock
        self._offset, self._clock = offset, clock
        return clock + offset


def _advance(last: int, counter: int) -> int:
    """How far a frame counter has moved."""
    if counter >= last:
        return counter - last
    if last >= 1 << 16:
        period = 1 << (32 if last < 1 << 32 else 64)
    else:
        period = 0xFFFF if counter else 1 << 16  # GigE Vision's goes from 65535 to 1
    step = (counter - last) % period
    return step if step < 1 << 15 else 2  # It was reset, and nothing says how much was lost.
