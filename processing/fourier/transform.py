"""The discrete Fourier transform of an image's rows or columns, of any length."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...acquisition import StrettoError
from ..graph import Constant, Map, Stage, source_beside
from .lines import Lines, fast_length, order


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
    paired: bool = False,
    mirrored: int = 0,
    centred: bool = False,
) -> Stage:
    """`after * fft(before * data)[kept]` along `axis`, with no scaling in either direction.

    A complex image has a last axis of two. Lines are lengthened to `length` with zeros, or with
    `edges` by their ends' values. `kept` may start below 0. With `real`, that part alone is given.
    Real rows that are `paired` give half spectra, whose columns give `mirrored` in all.
    `centred` keeps all frequencies, with zero in the middle.
    """
    if not (len(data.shape) == 2 or data.shape[2:] == (2,)):
        raise StrettoError(f"it needs a real or a complex image, not shape {data.shape}")
    size, lines = data.shape[axis], data.shape[1 - axis]
    length = length or size
    start = -(length // 2) * centred
    kept = range(start, start + length) if kept is None else kept
    shape = (lines, len(kept) // 2 + 1 if paired else len(kept))
    shape = shape if axis else (len(kept), mirrored or lines)
    tables: dict[str, Constant] = {}
    if fast_length(length) == length:
        picks = order(length)[np.array(kept) % length]
    elif edges:
        raise ValueError(f"edges can be extended only to a fast length, not to {length}")
    else:
        before, response, after = _chirps(length, inverse, before, after, kept)
        length, inverse = len(response), False
        tables["response"] = complex_constant(response[np.argsort(order(length))], length)
        picks = -np.array(kept) % length  # A second transform is the inverse, read backwards.
    flags = {"DOWN": not axis, "EDGES": edges, "CONVOLVES": bool(tables), "PAIRED": paired}
    flags |= {"COMPLEX_IN": len(data.shape) == 3, "COMPLEX_OUT": not real, "MIRRORED": mirrored > 0}
    tables["before"] = complex_constant(before, length)
    tables["after"] = complex_constant(after, len(kept))
    if data.dtype != np.float32 and not paired:
        data = Map(name, "return pixel;", {"pixel": data})
    stage = Lines(
        name,
        source_beside(__file__, "transform"),
        {"data": data, "picks": Constant(picks.astype(np.int32)), **tables},
        shape if real else (*shape, 2),
        lines=(lines + 1) // 2 if paired else lines,
        length=length,
        inverse=inverse,
        defines={key: int(flag) for key, flag in flags.items()},
        scalars={"size": size, "centred": centred},
    )
    stage.in_place = True
    return stage


def half_spectrum(
    image: Stage, lengths: tuple[int, ...], scale: float = 1, name: str = "fft"
) -> Stage:
    """NumPy's `rfft2` of a real image, which takes half the work of the whole spectrum."""
    rows = transform(image, 1, lengths[1], name=name, paired=True)
    return transform(rows, 0, lengths[0], after=scale, name=name)


def _chirps(
    length: int, inverse: bool, before: ArrayLike, after: ArrayLike, kept: range
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Bluestein's way: the factors before and after a convolution, and between them its response.

    A convolution can be of a fast length.
    """

    def chirp(places: NDArray[Any]) -> NDArray[Any]:
        return np.exp((1j if inverse else -1j) * np.pi * (places**2 % (2 * length)) / length)

    padded = fast_length(length + len(kept) - 1)
    lags = np.arange(kept.start - length + 1, kept.stop)
    taps = np.zeros(padded, complex)
    taps[lags % padded] = chirp(lags).conj()
    first = np.pad(np.multiply(before, chirp(np.arange(length))), (0, padded - length))
    return first, np.fft.fft(taps) / padded, np.multiply(after, chirp(np.array(kept)))
