"""How far a protocol has got, and how long it will still take. Times are the stopwatch's."""

from collections import defaultdict
from dataclasses import dataclass

import msgspec

Loop = tuple[int, int, int]
"""The number of a tracked loop, that of its present item from 0, and how many it has."""


class Progress(msgspec.Struct, frozen=True):
    """Where a protocol stands. Times are in seconds, and None where nothing tells."""

    steps: tuple[str, ...] = ()
    """Those under way, oldest first."""
    done: int = 0
    item: int | None = None
    """Of the tracked loop, counted from 1."""
    items: int | None = None
    step_left: float | None = None
    loop_left: float | None = None
    paused: str = ""
    """Why, if it is."""

    def __str__(self) -> str:
        where = f"{self.item}/{self.items} " * bool(self.items) + " > ".join(self.steps)
        parts = [self.paused and f"PAUSED ({self.paused})", where]
        if self.step_left is not None:
            parts.append(f"{_clock(self.step_left)} left")
        if self.loop_left is not None:
            parts.append(f"{_clock(self.loop_left)} in all")
        return ", ".join(filter(None, parts))


@dataclass(eq=False)
class Entry:
    """A step under way."""

    title: str
    function: str
    began: float
    takes: float | None
    loop: Loop | None


class Timetable:
    """A step is expected to take what it says, or else what its function has taken so far."""

    def __init__(self) -> None:
        self.open: list[Entry] = []
        self.ends: list[float] = []
        """When the waits and ramps under way will be over."""
        self._took = defaultdict[str, list[float]](list)
        self._items = defaultdict[int, dict[int, float]](dict)  # when each item of a loop began
        self.done = 0

    def begin(self, entry: Entry) -> None:
        self.open.append(entry)
        if entry.loop:
            self._items[entry.loop[0]].setdefault(entry.loop[1], entry.began)

    def end(self, entry: Entry, now: float) -> None:
        self.open.remove(entry)
        self._took[entry.function] = [*self._took[entry.function][-9:], now - entry.began]

    def report(self, now: float, doses: list[float], paused: str) -> Progress:
        """`doses` has the seconds that each dose under way still needs."""
        ends = [entry.began + takes for entry in self.open if (takes := self._expected(entry))]
        lefts = [*doses, *(end - now for end in (*ends, *self.ends) if end > now)]
        step_left = max(lefts, default=None)
        item = items = loop_left = None
        if first := next((entry for entry in self.open if entry.loop), None):
            assert first.loop
            loop, index, items = first.loop
            item, began = index + 1, self._items[loop]
            earliest = next(iter(began))
            if index > earliest:
                each = (began[index] - began[earliest]) / (index - earliest)
            else:
                each = None if step_left is None else now + step_left - began[index]
            if each is not None:
                loop_left = max(step_left or 0, began[index] + each - now) + each * (items - item)
        titles = tuple(entry.title for entry in self.open)
        return Progress(titles, self.done, item, items, step_left, loop_left, paused)

    def _expected(self, entry: Entry) -> float | None:
        took = self._took.get(entry.function)
        return entry.takes or (sum(took) / len(took) if took else None)


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes > 59 else f"{minutes}:{rest:02}"
    )
