"""A run's tomographic scans, each with the darks and flats that suit it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...devices import Quantity, magnitude
from .counting import Counting
from .run import Run

DARKS, FLATS, PROJECTIONS = "darks", "flats", "projections"
"""The labels of their recordings."""


class Tomogram(NamedTuple):
    projections: Counting
    numbers: NDArray[Any]
    """The frames that have both pixels and an angle."""
    angles: NDArray[np.float64]
    """In degrees."""
    darks: Counting | None
    flats: Counting | None


def tomograms(run: Run) -> list[Tomogram]:
    """In the order in which they were taken. One without a projection is left out."""
    recordings, found = [each for each in run.recordings if each.recorded], list[Tomogram]()

    def reference(scan: Counting, label: str) -> Counting | None:
        """The latest that was taken before the scan, with its settings and its light."""
        suited = [
            each
            for each in recordings
            if each.id < scan.id
            and (each.label, each.camera, each.shape) == (label, scan.camera, scan.shape)
            and each.settings.get("conditions") == scan.settings["conditions"]
            and each.outcome == "completed"
        ]
        return suited[-1] if suited else None

    for scan in recordings:
        if scan.label == PROJECTIONS and (rotation := scan.settings.get("rotation")):
            table = scan.positions(rotation)
            table = table[np.isfinite(table["value"])]
            degrees = magnitude(Quantity(1, scan.settings["positions"][rotation]), "deg")
            references = reference(scan, DARKS), reference(scan, FLATS)
            found.append(Tomogram(scan, table["number"], table["value"] * degrees, *references))
    return [each for each in found if len(each.numbers)]
