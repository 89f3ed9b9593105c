"""Runs a pass in strips of whole rows, which overlap by what their stages read."""

import itertools
import math
import time
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...acquisition import StrettoError
from ..graph import Constant, Stage
from ..graph.pool import TooLarge
from ..opencl import ResultMemory, Runtime
from .balance import Balance
from .composite import Threads
from .passes import Pass, is_image, rows_a_row
from .tile import Tile, Values

_MOST_BYTES = 512 << 20  # Larger strips are no faster, and a CPU's memory is the host's.


class Strip(NamedTuple):
    """It reads `rows` rows from `top` on, and answers for those from `start` to `stop`."""

    top: int
    rows: int
    start: int
    stop: int


class Strips:
    """With `speeds`, each device keeps one strip of a height in proportion, and its history.

    Without, strips that fit take turns on the devices. Their history then waits on the host, and
    is run through again ahead of each batch.
    """

    def __init__(
        self, one: Pass, runtimes: Sequence[Runtime], speeds: Sequence[float] | None = None
    ) -> None:
        self._pass, self._resident = one, speeds is not None
        self._height = max((s.shape[0] for s in one.inputs if is_image(s)), default=1)
        self._step = math.lcm(*(rows_a_row(target) or 1 for target in one.targets))
        self._margin = math.ceil((one.margin or 0) / self._step) * self._step
        self._adds = one.targets[0].additive
        self._tiles: list[dict[int, Tile]] = []  # On each device, by their rows.
        if speeds:
            self._strips = self._in_proportion(speeds)
            self._tiles = [
                {strip.rows: Tile(one, strip.rows, runtime)}
                for strip, runtime in zip(self._strips, runtimes, strict=True)
            ]
        else:
            self._strips = self._fit(runtimes)
        self.tiles = [tile for tiles in self._tiles for tile in tiles.values()]
        self._replays = not speeds and len(self._strips) > 1
        period = max(stage.period for stage in one.inputs)
        self._lead_in = self.tiles[0].running.lead_in * period * self._replays
        self._past: list[tuple[Values, int]] = []
        self._balance: Balance | None = None
        self._memory = ResultMemory(runtimes[0])

    def run(self, values: Values, frames: int, threads: Threads) -> list[NDArray[Any]]:
        """Each target's items for so many of the graph's frames."""
        if len(self._strips) == 1:
            return self.tiles[0].run(values, frames, 0)
        shapes = [((frames // s.period, *s.shape), s.dtype) for s in self._pass.targets]
        results = [self._memory.take(*each) for each in shapes]
        sums = [
            [np.zeros(*each) for each in shapes] if self._adds else results for _ in self._tiles
        ]
        devices, count = len(self._tiles), len(self._strips)

        def work(device: int, strips: Sequence[Strip]) -> None:
            for strip in strips:
                self._lay(self._tiles[device][strip.rows], strip, values, frames, sums[device])

        if self._resident:
            threads.together([partial(work, n, [s]) for n, s in enumerate(self._strips)])
        elif self._balance:
            shares = self._balance.shares(count)
            ends = enumerate(itertools.pairwise(itertools.accumulate(shares, initial=0)))
            tasks = [partial(work, n, self._strips[a:b]) if a < b else None for n, (a, b) in ends]
            self._balance.report(shares, *threads.together(tasks))
        else:  # Nothing is known of their speeds, so each takes the next strip when it is free.
            waiting, paces = list(self._strips), [0.0] * devices
            own = [waiting.pop() for _ in range(devices)]

            def learn(device: int) -> None:
                strips = [own[device]]
                while strips:
                    began = time.perf_counter()
                    work(device, strips)
                    paces[device] = time.perf_counter() - began
                    try:
                        strips = [waiting.pop()]
                    except IndexError:
                        return

            threads.together([partial(learn, n) for n in range(devices)])
            self._balance = Balance(paces)
        self._remember(values, frames)
        return (
            [np.sum(each, 0, each[0].dtype) for each in zip(*sums, strict=True)]
            if self._adds
            else results
        )

    def rewind(self) -> None:
        self._past = []
        for tile in self.tiles:
            tile.running.rewind()

    def close(self) -> None:
        for tiles in self._tiles:
            for tile in tiles.values():
                tile.running.close()
        self._tiles = []

    def _lay(
        self, tile: Tile, strip: Strip, values: Values, frames: int, results: list[NDArray[Any]]
    ) -> None:
        if self._lead_in:
            tile.running.rewind()
            for earlier in self._past:
                tile.run(*earlier, strip.top)
        parts = tile.run(values, frames, strip.top)
        for target, part, result in zip(self._pass.targets, parts, results, strict=True):
            if self._adds:
                result += part
            else:
                top, _, start, stop = (row // (rows_a_row(target) or 1) for row in strip)
                result[:, start:stop] = part[:, start - top : stop - top]

    def _remember(self, values: Values, frames: int) -> None:
        """Keeps the last frames, each with the parameters that it had."""

        def last(values: Values, frames: int) -> tuple[Values, int]:
            def tail(stage: Stage) -> NDArray[Any]:
                items = values[stage]
                return items if isinstance(stage, Constant) else items[-frames // stage.period :]

            return {stage: tail(stage) for stage in self._pass.inputs}, frames

        if not (left := self._lead_in):
            return
        newest, count = last(values, min(frames, left))
        newest = {s: v if isinstance(s, Constant) else v.copy() for s, v in newest.items()}
        past: list[tuple[Values, int]] = []
        for earlier, count in [(newest, count), *reversed(self._past)]:  # noqa: B020
            if left > 0:
                past.insert(0, last(earlier, min(count, left)))
            left -= count
        self._past = past

    def _in_proportion(self, speeds: Sequence[float]) -> list[Strip]:
        steps, margin = self._height // self._step, self._margin
        shares = np.cumsum([0, *speeds[:-1]]) / sum(speeds) * (steps - len(speeds))
        starts = [(round(share) + n) * self._step for n, share in enumerate(shares.tolist())]
        return [
            Strip(
                top := max(start - margin, 0), min(stop + margin, self._height) - top, start, stop
            )
            for start, stop in itertools.pairwise([*starts, self._height])
        ]

    def _alike(self, rows: int) -> list[Strip]:
        """The first and last lie flush with the frame's edges, so their borders are true."""
        height, margin = self._height, self._margin
        if rows >= height:
            return [Strip(0, height, 0, height)]
        own = rows // self._step * self._step - 2 * margin
        strips: list[Strip] = []
        for start in range(0, height, own):
            stop = min(start + own, height)
            top = start if self._adds else min(max(start - margin, 0), height - rows)
            strips.append(Strip(top, stop - start if self._adds else rows, start, stop))
        return strips

    def _fit(self, runtimes: Sequence[Runtime]) -> list[Strip]:
        """Lowers the strips until they fit every device."""
        one, rows, spare = self._pass, self._height, self._height % self._step
        while True:
            strips = self._alike(rows)
            heights = {strip.rows for strip in strips}
            try:
                for runtime in runtimes[: len(strips)]:
                    self._tiles.append({})
                    room = runtime.memory // len(heights)
                    if len(strips) > 1 and rows > 16 * self._margin + 64:
                        room = min(room, _MOST_BYTES)
                    for height in heights:
                        cut = height if len(strips) > 1 else None
                        self._tiles[-1][height] = Tile(one, cut, runtime.within(room))
            except TooLarge as error:
                self.close()
                least = 2 * self._margin + self._step + spare
                if one.margin is None or rows <= least:
                    raise self._refusal(error) from None
                steps = (int(rows * 0.95 / error.excess) - spare) // self._step
                rows = max(steps * self._step + spare, least)
            else:
                return strips

    def _refusal(self, error: TooLarge) -> StrettoError:
        one = self._pass
        stage = max(one.stages, key=lambda s: (s.halo or 0) + sum(tap.history for tap in s.inputs))
        why = "it needs all of an image at once" if one.margin is None else "it reads too much"
        return TooLarge(f"Stage {stage.name!r} cannot be tiled: {why}. {error}", error.excess)
