"""Picks one movie among a file's positions, channels, planes and data sets."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from .faults import Refusal

_OPTIONS = {"C": "channel", "S": "channel", "R": "position", "P": "position", "Z": "plane"}
MOST_CHANNELS = 8
_MOST_LISTED = 12


def listing(items: Sequence[str]) -> str:
    more = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")


def array_axes(shape: Sequence[int]) -> str:
    """Names the axes of a bare array: Y, X, S for colour, and Q for those that say nothing."""
    if len(shape) < 2:
        raise Refusal(f"holds an array of shape {tuple(shape)}, which is not an image.")
    colours = (3, 4) if len(shape) == 3 else (1, 2, 3, 4)
    colour = len(shape) > 2 and shape[-1] in colours and shape[-2] > 4
    return ("YXS" if colour else "YX").rjust(len(shape), "Q")


class Choices:
    """The options that were given, and which of them the file has had a use for."""

    def __init__(self, **given: int | str | None) -> None:
        self._given = {option: value for option, value in given.items() if value is not None}
        self._used: set[str] = set()
        self.notes: list[str] = []
        self.wants_all = given.get("dataset") == "all"

    def take(self, option: str) -> int | str | None:
        self._used.add(option)
        return self._given.get(option)

    def pick(self, option: str, labels: Sequence[str], *, hint: str = "") -> int:
        """Returns the index that `option` names, and lists the labels where it names none."""
        if len(labels) == 1:
            return 0
        wanted = str(self.take(option))
        if wanted.isdecimal() and int(wanted) < len(labels):
            return int(wanted)
        items = [f"{index} ({text})" if text else str(index) for index, text in enumerate(labels)]
        noun = "data set" if option == "dataset" else option
        lack = f"has no {noun} {wanted}. It " if option in self._given else ""
        raise Refusal(
            f"{lack}holds {len(labels)} {noun}s: {listing(items)}. Pick one with --{option}{hint}."
        )

    def pick_or_all(self, labels: Sequence[str]) -> slice:
        """Picks among data sets that may also be the parts of one recording."""
        if len(labels) == 1 or self.wants_all:
            return slice(None)
        index = self.pick("dataset", labels, hint=", or read them as one movie with --dataset all")
        return slice(index, index + 1)

    def locate(
        self, axes: str, sizes: Sequence[int], labels: Mapping[str, Sequence[str]] | None = None
    ) -> tuple[list[int], int | None]:
        """Returns the first frame's index on each axis, and the axis that the movie runs along.

        Axes have tifffile's letters: T time, Z plane, C channel, S colour, R position, Y and X.
        """
        several = [i for i, axis in enumerate(axes) if sizes[i] > 1 and axis not in "YX"]
        along = self._time_axis(axes, sizes, several)
        groups: dict[str, list[int]] = {}
        for i in several:
            if i != along:
                unnamed = "position" if i < (along or 0) else "channel"
                groups.setdefault(_OPTIONS.get(axes[i], unnamed), []).append(i)
        start = [0] * len(axes)
        for option, group in groups.items():
            shape = [sizes[i] for i in group]
            if (count := math.prod(shape)) > 2**20:
                raise Refusal(f"claims {count:,} {option}s, which no instrument records.")
            names = (labels or {}).get(axes[group[0]], ())
            if axes[group[0]] == "S" and count in (3, 4):
                names = ("red", "green", "blue", "alpha")[:count]
            picked = self.pick(option, names if len(names) == count else [""] * count)
            for i, index in zip(group, np.unravel_index(picked, shape), strict=True):
                start[i] = int(index)
        return start, along

    def _time_axis(self, axes: str, sizes: Sequence[int], several: list[int]) -> int | None:
        letters = "".join(axes[i] for i in several)
        unnamed = [i for i in several if axes[i] not in _OPTIONS]
        if "T" in letters:
            return several[letters.index("T")]
        if len(unnamed) > 1 and not self._given.keys() & {"position", "channel"}:
            first, second = (sizes[i] for i in unnamed[:2])
            raise Refusal(
                f"holds {first} × {second} images and does not say which axis is time. Pick "
                f"--position 0 to {first - 1} for {second} frames, or "
                f"--channel 0 to {second - 1} for {first} frames."
            )
        if unnamed:
            return unnamed[len(unnamed) > 1 and "position" in self._given]
        # ImageJ calls any plain stack slices, and tifffile, unless told, calls it channels.
        if "Z" in letters and "plane" not in self._given:
            return several[letters.index("Z")]
        if letters == "C" and sizes[several[0]] > MOST_CHANNELS and "channel" not in self._given:
            self.notes.append(f"calls its {sizes[several[0]]} images channels; read as frames")
            return several[0]
        return None

    def refuse_unused(self) -> None:
        """An option that picks nothing is a misunderstanding, which silence would keep alive."""
        for option, value in self._given.items():
            if option not in self._used and str(value) not in ("0", "all"):
                raise Refusal(f"has nothing to pick with --{option} {value}. Leave it out.")
