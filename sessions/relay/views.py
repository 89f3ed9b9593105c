"""Frames without copies, for holders who may keep them for any time."""

import weakref
from typing import Any

from ...acquisition.ring import Gap, Reader
from .parcels import Frame


class Views:
    """Gives views of a ring until those alive fill half of the quota, and from then on copies.

    So a holder that stalls, or collects frames in a list, leaves the reader room to go on.
    """

    def __init__(self) -> None:
        self._leases: list[list[weakref.ref[Any]]] = []

    def take(self, reader: Reader, timeout: float | None) -> tuple[list[Frame], list[Gap]]:
        """Some frames, or none if none come in time, and the gaps up to them."""
        quota = reader.quota
        if not (lease := reader.take(min(max(quota // 8, 1), 64), timeout)):
            return [], []
        with lease:
            pixels = [lease[index] for index in range(len(lease))]
        # A view's base lives as long as any array that is derived from it.
        self._leases = [each for each in self._leases if any(base() for base in each)]
        held = len(pixels) + sum(map(len, self._leases))
        if held <= min(max(quota // 2, 2), quota - 1, 256):
            self._leases.append([weakref.ref(view.base) for view in pixels])
        else:
            pixels = [view.copy() for view in pixels]
        return list(map(Frame, pixels, lease.infos)), lease.gaps
