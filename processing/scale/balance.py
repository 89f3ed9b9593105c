"""Decides how many of a batch's frames or strips each device gets, from their times so far."""

import heapq
from collections import defaultdict, deque
from collections.abc import Sequence

_MEMORY = 0.7  # The weight of what was known of a device's speed, against the latest measurement.
_GAIN = 0.95  # Sharing must beat the fastest device by more than noise.
_FIRST_DOUBT, _MOST_ROUNDS = 6, 256


class Balance:
    """Devices hinder each other, through the host's cores and memory, in ways that only a trial
    shows. So now and then the other way is tried, shared or alone, and the faster one is kept.
    """

    def __init__(self, paces: Sequence[float]) -> None:
        self.paces = list(paces)
        """Each device's seconds for one unit of work."""
        self._taken = defaultdict[tuple[int, bool], deque[float]](lambda: deque(maxlen=3))
        self._rounds, self._doubt, self._trying = 0, _FIRST_DOUBT, False

    def shares(self, units: int, overlap: int = 0) -> list[int]:
        """With an `overlap`, each device does that many more, and the first always takes part."""
        lead = 0 if overlap else self.paces.index(min(self.paces))
        alone = [units * (n == lead) for n in range(len(self.paces))]
        shares = self._proportional(units, overlap)
        if not overlap <= shares[lead] < _GAIN * units - overlap:
            return alone
        self._rounds += 1
        shared, single = (self._taken[units.bit_length(), way] for way in (True, False))
        sharing = not (shared and single) or min(shared) < _GAIN * min(single)
        if self._rounds >= self._doubt:  # Twice, since the first finds the caches cold.
            if self._rounds == self._doubt:
                self._trying = not sharing
            else:
                self._doubt += min(3 * self._doubt, _MOST_ROUNDS)
            sharing = self._trying
        return shares if sharing else alone

    def report(
        self, shares: Sequence[int], seconds: Sequence[float], in_all: float, overlap: int = 0
    ) -> None:
        units = sum(shares)
        shared = max(shares) < units
        for n, (share, taken) in enumerate(zip(shares, seconds, strict=True)):
            if share:
                pace = taken / (share + overlap * shared)
                # One hold-up must not leave a device too slow ever to be given work again.
                pace = min(pace, 2 * self.paces[n])
                self.paces[n] = _MEMORY * self.paces[n] + (1 - _MEMORY) * pace
        self._taken[units.bit_length(), shared].append(in_all / units)

    def _proportional(self, units: int, overlap: int) -> list[int]:
        """The whole numbers with which the last device ends soonest."""
        speeds = [1 / pace for pace in self.paces]
        total = units + overlap * len(speeds)
        shares = [max(int(total * speed / sum(speeds)) - overlap, 0) for speed in speeds]
        if sum(shares) > units:
            shares = [0] * len(shares)
        ends = [((shares[n] + overlap + 1) * pace, n) for n, pace in enumerate(self.paces)]
        heapq.heapify(ends)
        for _ in range(units - sum(shares)):
            end, n = ends[0]
            shares[n] += 1
            heapq.heapreplace(ends, (end + self.paces[n], n))
        return shares
