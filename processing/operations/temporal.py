"""Operations over successive frames. The first frame stands in for those before it."""

from typing import Any

import numpy as np

from ..compiler import kernel
from ..graph import Map, Source, Stage, c_type, operation
from .arithmetic import subtract
from .checks import whole

_LONGEST, _LONGEST_MEDIAN = 10_000, 101
_LONGEST_DIRECT, _TEETH = 12, 6


def _ago(key: str, frames: object) -> str:
    return f"{key}_ago({frames})[y * width + x]"


def _of_past(name: str, body: str, past: dict[str, tuple[Stage, int]], **options: Any) -> Stage:
    """A map of each pixel's earlier values. `past` has each input, and how far back it is read."""
    inputs = {key: stage.past(back) for key, (stage, back) in past.items()}
    return Map(name, body, inputs, reach=dict.fromkeys(past), halo=0, **options)


@operation
def delay(image: Stage, lag: int = 1) -> Stage:
    """The image or reading of `lag` frames earlier."""
    lag = whole("lag", lag, 1, _LONGEST)
    return _of_past("delay", f"return {_ago('a', lag)};", {"a": (image, lag)}, dtype=image.dtype)


@operation
def temporal_difference(image: Stage, lag: int = 1) -> Stage:
    """Each pixel less its value of `lag` frames earlier."""
    return subtract(image, delay(image, lag))


def _window_mean(image: Stage, count: int, divisor: int) -> Stage:
    """A long window is a short one over sums of evenly spaced frames.

    So its cost grows only with the logarithm of its length. A running sum would be cheaper still,
    but would keep rounding errors and NaN for ever.
    """

    def added(divisor: int, **lags: tuple[Stage, range]) -> Stage:
        lags = {key: each for key, each in lags.items() if each[1]}
        terms = (f"(float){_ago(key, lag)}" for key, (_, each) in lags.items() for lag in each)
        past = {key: (stage, each[-1]) for key, (stage, each) in lags.items()}
        return _of_past("temporal_mean", f"return ({' + '.join(terms)}) / {divisor}.0f;", past)

    if count <= _LONGEST_DIRECT:
        return added(divisor, a=(image, range(count)))
    gap, rest = divmod(count, _TEETH)
    combs = added(1, a=(image, range(0, count - rest, gap)))
    left = image, range(count - rest, count)
    if gap <= _LONGEST_DIRECT:
        return added(divisor, a=(combs, range(gap)), b=left)
    return added(divisor, a=(_window_mean(combs, gap, 1), range(1)), b=left)


@operation
def temporal_mean(image: Stage, count: int, blocks: bool = False) -> Stage:
    """The mean of the last `count` frames. With `blocks`, there is one for every `count` frames."""
    count = whole("count", count, 1, _LONGEST)
    if not blocks:
        return _window_mean(image, count, count)
    # Nested blocks read each frame once, and keep a kernel's code short.
    size = max(n for n in range(1, _LONGEST_DIRECT + 1) if count % n == 0)
    if 1 < size < count:
        return temporal_mean(temporal_mean(image, size, True), count // size, True)
    return _one_in(count, _window_mean(image, count, count))


def _one_in(count: int, stage: Stage) -> Stage:
    """Has a new map make only the last of every `count` items."""
    stage.period *= count
    return stage


@kernel
def _median(image: Any, count: int) -> Any:
    return np.float32(np.median(image[0, 0:count]))


@operation
def temporal_median(image: Stage, count: int, blocks: bool = False) -> Stage:
    """The median of the last `count` frames. With `blocks`, there is one for every `count`."""
    if (count := whole("count", count, 1, _LONGEST_MEDIAN)) <= 2:
        return temporal_mean(image, count, blocks)
    narrow = image.dtype.kind in "iu" and image.dtype.itemsize < 4
    kind = image.dtype if narrow else np.dtype(np.float32)
    # The compiler's median along a row, with earlier frames in the place of the neighbours.
    row: Any = _median.stage(Source((1, count), kind), count)
    (key,) = row.taps
    body = f"#define {key}(dy, dx) (({c_type(kind)}){_ago('a', 'dx')})\n{row.body}\n#undef {key}"
    past = {"a": (image, count - 1)}
    stage = _of_past("temporal_median", body, past, functions=row.functions, cost=row.cost)
    return _one_in(count if blocks else 1, stage)
