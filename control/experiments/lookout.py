"""Notices a bare patch while counting goes on, when it can still be mended."""

import math
from collections.abc import Callable

from ...acquisition import Findings, Spread, bare_patches

_GROWTH = 1.5


class Lookout:
    """Looks each time that the count has grown by half, and warns once."""

    def __init__(self, spread: Spread, warn: Callable[[str], None]) -> None:
        self._spread, self._warn, self._due = spread, warn, 1.0

    def hear(self, findings: Findings) -> None:
        self._spread.hear(findings.landings)
        if (count := findings.tally.confirmed) >= self._due:
            flags = bare_patches([(self._spread, findings.tally)])
            self._due = math.inf if flags else _GROWTH * count
            for flag in flags:
                self._warn(flag)
