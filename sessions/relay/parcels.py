"""Frames as clients get them, and as they travel: several to a parcel."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from ...acquisition.ring import Gap
from ...devices import FrameInfo


class Frame(NamedTuple):
    """A picture, what the camera says of it, and the frames that were missed just before it."""

    pixels: NDArray[Any]
    info: FrameInfo
    gaps: Sequence[Gap] = ()


class Pass(msgspec.Struct, frozen=True):
    """Admits one connection to a port for bulk data. It travels on the command socket."""

    host: str
    port: int
    key: str
    """The port's public key, or nothing if it is in the clear."""
    ticket: bytes


class Offer(msgspec.Struct, frozen=True):
    """Where a client finds its frames: in a `ring`, or else by the `way`."""

    shape: tuple[int, int]
    dtype: str
    ring: str = ""
    quota: int = 0
    way: Pass | None = None


class _Label(msgspec.Struct, array_like=True):
    infos: list[FrameInfo]
    gaps: list[Gap]
    final: bool


_encode = msgspec.msgpack.Encoder(enc_hook=lambda number: number.item()).encode
_decode = msgspec.msgpack.Decoder(_Label).decode


def pack(frames: Sequence[Frame], gaps: list[Gap], final: bool, compress: bool) -> list[Any]:
    """A label, and then a part for each frame."""
    convert = _compress if compress else np.ascontiguousarray
    label = _encode(_Label([frame.info for frame in frames], gaps, final))
    return [label, *(convert(frame.pixels) for frame in frames)]


def unpack(
    parts: Sequence[Any], offer: Offer, compress: bool
) -> tuple[list[NDArray[Any]], list[FrameInfo], list[Gap], bool]:
    label, dtype = _decode(parts[0]), np.dtype(offer.dtype)
    if compress:
        pixels = [_expand(part, offer.shape, dtype) for part in parts[1:]]
    else:
        pixels = [np.frombuffer(part, dtype).reshape(offer.shape) for part in parts[1:]]
    return pixels, label.infos, label.gaps, label.final


def _compress(pixels: NDArray[Any]) -> Any:
    from imagecodecs import zstd_encode

    # Each pixel's first byte, then each one's second: noise is mostly in the low ones.
    planes = np.ascontiguousarray(pixels).view(np.uint8).reshape(-1, pixels.itemsize).T
    return zstd_encode(cast(bytes, np.ascontiguousarray(planes)), level=1)


def _expand(part: Any, shape: tuple[int, int], dtype: np.dtype[Any]) -> NDArray[Any]:
    from imagecodecs import zstd_decode

    pixels = np.empty(shape, dtype)
    planes = np.frombuffer(zstd_decode(bytes(part), out=pixels.nbytes), np.uint8)
    interleaved = pixels.view(np.uint8).reshape(-1, dtype.itemsize)
    for byte, plane in enumerate(planes.reshape(dtype.itemsize, -1)):
        interleaved[:, byte] = plane
    return pixels
