"""The discrete Fourier transform of an image's rows or columns, of any length."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...acquisition import StrettoError
from ..graph import Constant, Map, Stage, source_beside
from .lines import Lines, fast_length

_Pairs = tuple[bool, int]
"""Whether real rows go in two to a line, and how many half spectra come out of such lines."""


def complex_constant(values: ArrayLike, count: int) -> Constant:
    """`count` complex numbers, as pairs of floats."""
    pairs = np.broadcast_to(values, count).astype(np.complex64).view(np.float32)
    return Constant(pairs.reshape(count, 2))


def transform(
    data: Stage,
    axis: int,
    length: int | None = None,
    *,
    inverse: bool = False,
    edges: bool = False,
    before: ArrayLike = 1,
    after: ArrayLike = 1,
    kept: range | None = None,
    real: bool = False,
    name: str = "fft",
    pairs: _Pairs = (False, 0),
) -> Stage:
    """`after * fft(before * data)[kept]` along `axis`, with no scaling in either direction.

    A complex image has a last axis of two. Lines are lengthened to `length` with zeros, or with
    `edges` by their ends' values. `kept` may start below 0. With `real`, that part alone is given.
    """
    if not (len(data.shape) == 2 or data.shape[2:] == (2,)):
        raise StrettoError(f"it needs a real or a complex image, not shape {data.shape}")
    size, lines = data.shape[axis], data.shape[1 - axis]
    length, (paired, parted) = length or size, pairs
    lines = (lines + 1) // 2 if paired else lines
    kept = range(length) if kept is None else kept
    if fast_length(length) != length:
        if edges:
            raise ValueError(f"edges can be extended only to a fast length, not to {length}")
        return _by_chirps(data, axis, length, inverse, before, after, kept, real, name, pairs)
    if data.dtype != np.float32 and not paired:
        data = Map(name, "return pixel;", {"pixel": data})
    shape = (lines, len(kept)) if axis else (len(kept), lines)
    shape = (parted, len(kept) // 2 + 1) if parted else shape
    flags = {"DOWN": not axis, "EDGES": edges, "COMPLEX_OUT": not real}
    flags |= {"COMPLEX_IN": len(data.shape) == 3, "PAIRED_IN": paired, "PAIRED_OUT": parted > 0}
    return Lines(
        name,
        source_beside(__file__, "transform"),
        {
            "data": data,
            "before": complex_constant(before, length),
            "after": complex_constant(after, len(kept)),
        },
        shape if real else (*shape, 2),
        lines=lines,
        length=length,
        inverse=inverse,
        defines={key: int(flag) for key, flag in flags.items()},
        scalars={"size": size, "start": kept.start % length},
    )


def half_spectrum(
    image: Stage, lengths: tuple[int, ...], scale: float = 1, name: str = "fft"
) -> Stage:
    """NumPy's `rfft2` of a real image, which takes half the work of the whole spectrum."""
    rows = transform(image, 1, lengths[1], name=name, pairs=(True, image.shape[0]))
    return transform(rows, 0, lengths[0], after=scale, name=name)


def _by_chirps(
    data: Stage,
    axis: int,
    length: int,
    inverse: bool,
    before: ArrayLike,
    after: ArrayLike,
    kept: range,
    real: bool,
    name: str,
    pairs: _Pairs,
) -> Stage:
    """Bluestein's way: as a convolution, which can be of a fast length."""

    def chirp(places: NDArray[Any]) -> NDArray[Any]:
        return np.exp((1j if inverse else -1j) * np.pi * (places**2 % (2 * length)) / length)

    padded = fast_length(length + len(kept) - 1)
    lags = np.arange(kept.start - length + 1, kept.stop)
    taps = np.zeros(padded, complex)
    taps[lags % padded] = chirp(lags).conj()
    spectrum = transform(
        data,
        axis,
        padded,
        before=np.pad(np.multiply(before, chirp(np.arange(length))), (0, padded - length)),
        after=np.fft.fft(taps) / padded,
        name=name,
        pairs=(pairs[0], 0),
    )
    last = np.multiply(after, chirp(np.array(kept)))
    return transform(
        spectrum,
        axis,
        inverse=True,
        after=last,
        kept=kept,
        real=real,
        name=name,
        pairs=(False, pairs[1]),
    )
