"""What a count comes to, in numbers and in words."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import msgspec

from ...devices import StrettoError
from ..records import Interval, Measurement, Region, Tally


class Summary(msgspec.Struct, frozen=True):
    """The totals of a run or of a file's analysis. `str` gives them as lines of plain text."""

    confirmed: int = 0
    withdrawn: dict[str, int] = {}
    """Landings, by reason."""
    frames: int = 0
    """Frames analysed."""
    valid_frames: int = 0
    valid_time_s: float | None = None
    valid_area_px: float = 0.0
    valid_area_um2: float | None = None
    spoiled: dict[str, int] = {}
    """Frames, by cause."""
    lost: dict[str, int] = {}
    """Frames, by who lost them: "camera", "detector", "recorder" or "disk"."""
    recorded: int | None = None
    outcome: str = ""
    problems: list[str] = []
    measurements: list[Measurement] = []
    left: int = 0
    """Particles that left the film."""
    averaging: int = 1
    regions: dict[str, Region] = {}
    flags: list[str] = []
    """Bare patches, by which the rate may read low."""

    def region(self, name: str) -> "Summary":
        """The count, time and area of one named region."""
        if not (part := self.regions.get(name)):
            known = ", ".join(map(repr, self.regions)) or "none"
            raise StrettoError(f"There is no region {name!r}. The regions are: {known}.")
        scale = self.valid_area_um2 and self.valid_area_um2 / self.valid_area_px
        return Summary(
            confirmed=part.count,
            frames=self.frames,
            valid_frames=self.valid_frames,
            valid_time_s=self.valid_time_s,
            valid_area_px=part.valid_area_px,
            valid_area_um2=scale and scale * part.valid_area_px,
        )

    @property
    def rate(self) -> float | None:
        """Landings in `rate_unit`, or None if no time was valid."""
        return self._per(self.confirmed)

    @property
    def rate_error(self) -> float | None:
        """The counting error of the rate: one standard deviation."""
        return self._per(math.sqrt(self.confirmed))

    @property
    def rate_unit(self) -> str:
        time = "1,000 frames" if self.valid_time_s is None else "s"
        return f"per {time} per {'megapixel' if self.valid_area_um2 is None else 'mm²'}"

    @property
    def rate_text(self) -> str:
        rate, error = self.rate, self.rate_error
        if rate is None or error is None:
            return "unknown, as no time was valid"
        if not rate:  # a Poisson mean over 3 gives no event less than once in 20
            return f"under {_rounded(self._per(3) or 0, 2)} {self.rate_unit} (95 % confidence)"
        decimals = _decimals(error, 2)
        return f"{rate:,.{decimals}f} ± {error:,.{decimals}f} {self.rate_unit}"

    def __str__(self) -> str:
        lines = [("Outcome", self.outcome)] if self.outcome else []
        if self.frames or not self.outcome:
            lines += self.counted() + [("Flag", flag) for flag in self.flags]
        elif self.lost or self.recorded:
            lines += [line for line in self.counted() if line[0] in ("Frames lost", "Recorded")]
        measured = [line for one in self.measurements for line in str(one).split("\n")]
        lines += [("Measured" * (n == 0), line) for n, line in enumerate(measured)]
        lines += [("Problem", problem) for problem in self.problems]
        return "\n".join(f"{label:<12} {text}" for label, text in lines)

    def counted(self) -> list[tuple[str, str]]:
        """The totals of counting, each as a label and a text."""
        time = f"{self.valid_frames:,} of {self.frames:,} frames"
        if self.valid_time_s is not None:
            time = f"{_rounded(self.valid_time_s, 3)} s ({time})"
        area = f"{self.valid_area_px:,.0f} pixels"
        if self.valid_area_um2 is not None:
            area = f"{_rounded(self.valid_area_um2 / 1e6, 3)} mm² ({area})"
        lines = [
            ("Landings", f"{self.confirmed:,} confirmed"),
            ("Rate", self.rate_text + ", all liquids together" * (len(self.measurements) > 1)),
            *(
                (f"In {name}", f"{part.count:,}, {self.region(name).rate_text}")
                for name, part in self.regions.items()
            ),
            ("Valid time", time),
            ("Valid area", area),
            ("Withdrawn", _itemised(self.withdrawn, "{:,}".format)),
            ("Spoiled", _itemised(self.spoiled, self._duration)),
            ("Frames lost", _itemised(self.lost, "{:,}".format)),
        ]
        if self.left:
            lines.append(("Left", f"{self.left:,} particle{'s' * (self.left != 1)}"))
        if self.averaging > 1:
            lines.append(("Averaging", _frames(self.averaging)))
        if self.recorded is not None:
            lines.append(("Recorded", _frames(self.recorded)))
        return lines

    def _duration(self, frames: int) -> str:
        if not (self.valid_time_s and self.valid_frames):
            return _frames(frames)
        return f"{_rounded(frames * self.valid_time_s / self.valid_frames, 2)} s"

    def _per(self, count: float) -> float | None:
        time = self.valid_frames / 1000 if self.valid_time_s is None else self.valid_time_s
        area = self.valid_area_px if self.valid_area_um2 is None else self.valid_area_um2
        return count / (time * area / 1e6) if time * area > 0 else None


def summarise(tallies: Sequence[Tally], intervals: Iterable[Interval] = ()) -> Summary:
    """Adds up stretches of counting, from the last tally of each."""
    spoiled = Counter[str]()
    for interval in intervals:
        spoiled[interval.cause] += interval.last - interval.first + 1
    valid = [tally for tally in tallies if tally.valid_frames]
    timed = bool(valid) and all(tally.valid_time_s for tally in valid)
    scaled = bool(valid) and all(tally.valid_area_um2 is not None for tally in valid)
    # Weighted so that time × area is the sum of each stretch's own.
    weights = [(tally.valid_time_s or 0) if timed else tally.valid_frames for tally in valid]

    def mean(areas: Iterable[float]) -> float:
        return math.fsum(a * w / sum(weights) for a, w in zip(areas, weights, strict=True))

    def region(name: str) -> Region:
        count = sum(tally.regions.get(name, Region()).count for tally in tallies)
        return Region(count, mean(one.regions.get(name, Region()).valid_area_px for one in valid))

    lost = sum(tally.lost for tally in tallies)
    return Summary(
        confirmed=sum(tally.confirmed for tally in tallies),
        withdrawn=dict(sum((Counter(tally.withdrawn) for tally in tallies), Counter[str]())),
        frames=sum(tally.frames for tally in tallies),
        valid_frames=sum(tally.valid_frames for tally in tallies),
        valid_time_s=sum(weights) if timed else None,
        valid_area_px=mean(tally.valid_area_px for tally in valid),
        valid_area_um2=mean(tally.valid_area_um2 or 0 for tally in valid) if scaled else None,
        spoiled=dict(spoiled),
        lost={"not in the recording": lost} if lost else {},
        left=sum(tally.left for tally in tallies),
        averaging=max((tally.averaging for tally in tallies), default=1),
        regions={name: region(name) for tally in tallies for name in tally.regions},
    )


def _decimals(value: float, digits: int) -> int:
    return max(0, digits - 1 - math.floor(math.log10(value))) if value > 0 else 0


def _rounded(value: float, digits: int) -> str:
    return f"{value:,.{_decimals(value, digits)}f}"


def _frames(count: int) -> str:
    return f"{count:,} frame{'s' * (count != 1)}"


def _itemised(counts: dict[str, int], show: Callable[[int], str]) -> str:
    if not counts:
        return "none"
    total = show(sum(counts.values()))
    if len(counts) == 1:
        return f"{total} ({next(iter(counts))})"
    items = Counter(counts).most_common()
    return f"{total} ({', '.join(f'{name}: {show(count)}' for name, count in items)})"
