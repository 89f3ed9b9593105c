"""GenICam's monochrome pixel formats, and how the packed ones become 16-bit words."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_PIECE = 1 << 16


class PixelFormat(NamedTuple):
    bits: int
    packing: str = ""
    """"p": one stream of bits, lowest first. "Packed": two pixels in three bytes."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.uint8 if self.bits == 8 else np.uint16)

    def unpack(self, payload: NDArray[np.uint8], pixels: NDArray[Any]) -> None:
        """Fills `pixels` from the start of `payload`, which may be the same memory."""
        if not self.packing:
            pixels.reshape(-1).view(np.uint8)[:] = payload[: pixels.nbytes]
            return
        bits, count = self.bits, 2 if self.packing == "Packed" else 8 // math.gcd(8, self.bits)
        size = 3 if self.packing == "Packed" else count * bits // 8
        # Pieces stay in the cache. Taken from the end, none overwrites what is yet to be read.
        for start in reversed(range(0, pixels.size, _PIECE)):
            piece = pixels.reshape(-1)[start : start + _PIECE]
            padded = np.zeros(math.ceil(piece.size / count) * size, np.uint8)  # to a whole group
            packed = payload[start // count * size :][: padded.size]
            padded[: packed.size] = packed
            byte = padded.reshape(-1, size).T.astype(np.uint16, order="C")
            for n in range(count):
                if self.packing == "Packed":
                    words = byte[2 * n] << (bits - 8) | (byte[1] >> 4 * n) & (2 ** (bits - 8) - 1)
                else:
                    first, shift = divmod(n * bits, 8)
                    words = (byte[first] | byte[first + 1] << 8) >> shift & (2**bits - 1)
                piece[n::count] = words[: len(piece[n::count])]


FORMATS = {f"Mono{bits}": PixelFormat(bits) for bits in (8, 10, 12, 14, 16)} | {
    f"Mono{bits}{packing}": PixelFormat(bits, packing)
    for bits in (10, 12)
    for packing in ("p", "Packed")
}
