"""Turns an image into what a browser draws: a region of it in 8 bits, and its histogram."""

import math
from typing import Annotated, Any, NamedTuple

import imagecodecs  # pyright: ignore
import msgspec
import numpy as np
from numpy.typing import NDArray

from ..relay.shrinking import shrink

BINS = 64
_SAMPLES = 20_000
_LOSSLESS = 300_000
"""Pixels up to which a picture is a PNG, so that a close look shows no artefacts."""
_MOST = 2048 * 2048
Count = Annotated[int, msgspec.Meta(ge=0, le=1 << 20)]


class Wish(msgspec.Struct, frozen=True):
    """What a browser wants to see. Without `low` and `high`, the contrast follows the image."""

    view: str = "raw"
    x: Count = 0
    y: Count = 0
    width: Count = 1 << 20
    height: Count = 1 << 20
    binning: Annotated[int, msgspec.Meta(ge=1, le=64)] = 1
    low: float | None = None
    high: float | None = None


class Shot(NamedTuple):
    image: NDArray[Any]
    frame: int
    time: float


class Picture(NamedTuple):
    content: bytes
    type: str
    facts: dict[str, Any]


def develop(shot: Shot, wish: Wish) -> Picture:
    rows, columns = shot.image.shape
    x, y = min(wish.x, columns - 1), min(wish.y, rows - 1)
    width, height = max(1, min(wish.width, columns - x)), max(1, min(wish.height, rows - y))
    binning = min(max(wish.binning, math.ceil((width * height / _MOST) ** 0.5)), width, height)
    part = shrink(shot.image, (x, y, width, height), binning)
    step = math.ceil((rows * columns / _SAMPLES) ** 0.5)
    sample = shot.image[::step, ::step].astype(np.float64)
    sample = np.sort(sample[np.isfinite(sample)])
    low, high, span = _limits(sample if len(sample) else np.zeros(1), wish.view == "ratio")
    if wish.low is not None and wish.high is not None and 0 < wish.high - wish.low < math.inf:
        low, high = wish.low, wish.high
    with np.errstate(all="ignore"):
        scaled = np.subtract(part, low, dtype=np.float32)
        scaled *= 255 / (high - low)
        grey = np.clip(scaled, 0, 255, out=scaled).astype(np.uint8)
    facts = {
        "frame": shot.frame,
        "time": shot.time,
        "shape": (rows, columns),
        "region": (x, y, grey.shape[1] * binning, grey.shape[0] * binning),
        "binning": binning,
        "limits": (low, high),
        "span": span,
        "histogram": np.histogram(sample.clip(*span), BINS, span)[0].tolist(),
    }
    codecs: Any = imagecodecs
    if grey.size <= _LOSSLESS:
        quick = {"strategy": codecs.PNG.STRATEGY.HUFFMAN_ONLY, "filter": codecs.PNG.FILTER.NONE}
        return Picture(codecs.png_encode(grey, level=1, **quick), "image/png", facts)
    return Picture(codecs.jpeg8_encode(grey, level=80), "image/jpeg", facts)


def _limits(ordered: NDArray[np.float64], change: bool) -> tuple[float, float, tuple[float, float]]:
    """Black, white, and the histogram's range."""
    low, lower, upper, high = (
        float(ordered[round(share * (len(ordered) - 1))]) for share in (0.002, 0.16, 0.84, 0.998)
    )
    if change:  # noise stays a quiet grey, however few landings there are
        reach = 7 * (upper - lower) / 2 or 1
        return -reach, reach, (-_round_up(2 * reach), _round_up(2 * reach))
    if high <= low:  # such as a mask with a few pixels set
        low, high = min(0, float(ordered[0])), float(ordered[-1])
        high = high if high > low else low + max(1, abs(low))
    step = _round_up(high - low) / 2
    return low, high, ((low // step - 1) * step, (high // step + 2) * step)


def _round_up(value: float) -> float:
    """To a power of two, so that the histogram's axis stands still."""
    return 2.0 ** min(math.ceil(math.log2(value)), 1000)
