"""Chooses how many frames to average, by trying it on the recording."""

import contextlib
from collections.abc import Callable, Iterable, Sequence

import msgspec

from ...acquisition import Batch
from ..opencl import Runtime
from .detector import Detector
from .settings import BLOCK, DetectorSettings

_LADDER = (4, 8, 16, 32, 64, 128)
_FEWEST_BLOCKS = 60  # With fewer, the start and the end would take too much of the recording.
_GLANCE = 2000  # Frames in which a recording can show that it needs no averaging.
_FEW, _ENOUGH = 5, 200  # Landings.
_CLEAR = 1.5  # Times the threshold: few particles of this score are missed.


def choose_averaging(
    batches: Callable[[], Iterable[Batch]],
    length: int,
    settings: DetectorSettings,
    runtime: Runtime | None = None,
) -> int:
    """The least averaging that shows the recording's particles clearly, and 1 if none shows any.

    `batches` reads its `length` frames from the start, each time that it is called.
    """
    ladder = [count for count in _LADDER if count * BLOCK * _FEWEST_BLOCKS <= length]
    if len(ladder) < 2:
        return 1

    def scores(counts: Sequence[int], enough: int, frames: int = length) -> dict[int, list[float]]:
        return _trial(batches(), settings, runtime, counts, enough, frames)

    def clear(found: list[float]) -> bool:
        return len(found) >= _FEW and sorted(found)[len(found) // 4] > _CLEAR * settings.threshold

    if clear(scores([1], _FEW, _GLANCE)[1]):
        return 1
    if max(map(len, scores(ladder[1::3], _FEW).values())) < _FEW:
        return 1
    found = scores([1, *ladder], _ENOUGH)
    most = max(map(len, found.values()))
    # Averaging blurs time and widens what is spoiled, so it must earn its place.
    if most < _FEW or len(found[1]) >= 0.7 * most:
        return 1
    good = [count for count in ladder if len(found[count]) >= 0.9 * most]
    return next((n for n in good if clear(found[n])), max(good, key=lambda n: len(found[n])))


def _trial(
    batches: Iterable[Batch],
    settings: DetectorSettings,
    runtime: Runtime | None,
    counts: Sequence[int],
    enough: int,
    frames: int,
) -> dict[int, list[float]]:
    """The scores of what each averaging confirms, until one has `enough` or `frames` are read."""
    found: dict[int, list[float]] = {count: [] for count in counts}
    detectors: dict[int, Detector] = {}
    with contextlib.ExitStack() as stack:
        for batch in batches:
            _, rows, columns = batch.memory.shape
            for count in counts:
                if count not in detectors:
                    trying = msgspec.structs.replace(settings, averaging=count)
                    made = Detector((rows, columns), batch.memory.dtype, trying, runtime=runtime)
                    detectors[count] = stack.enter_context(made)
                landings = detectors[count].feed(batch).landings
                found[count] += [one.score for one in landings if one.state == "confirmed"]
            frames -= len(batch)
            if frames <= 0 or max(map(len, found.values())) >= enough:
                break
    return found
