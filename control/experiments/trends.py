"""The count rate and the vibration of the moment, from a counting's tallies."""

from collections import deque

from ...acquisition import Tally

WINDOW = 10.0
"""Seconds of valid time that the rate is taken over."""


class Trends:
    """Each value changes at once where that matters, and otherwise about once a second."""

    def __init__(self) -> None:
        self.rate: float | None = None
        self.vibration: float | None = None
        self._totals = deque([(0.0, 0)])
        self._peak, self._due = 0.0, 0.0

    def hear(self, tally: Tally, now: float, steady_light: bool) -> None:
        time, totals = tally.valid_time_s or 0.0, self._totals
        if tally.confirmed != totals[-1][1] or time >= totals[-1][0] + 1:
            totals.append((time, tally.confirmed))
            while totals[1][0] <= time - WINDOW:
                totals.popleft()
            if time - totals[0][0] >= 1:
                self.rate = round((tally.confirmed - totals[0][1]) / (time - totals[0][0]), 3)
        self._peak = max(self._peak, tally.motion_px)
        if not steady_light:
            self.vibration, self._peak = None, 0.0
        elif self.vibration is None or now >= self._due or self._peak > 1.1 * self.vibration + 0.01:
            self.vibration, self._peak, self._due = round(self._peak, 3), 0.0, now + 1
