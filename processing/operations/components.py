"""Local maxima, and the connected components of a mask: their labels, number, areas and centres."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...acquisition import StrettoError
from ..compiler import kernel
from ..graph import Fold, Host, Kernel, Map, Stage, operation, reading, source_beside
from .checks import Size, operand, plane, sides, whole
from .ranks import dilate
from .windows import LARGEST_WINDOW

_WORD, _TEAM = 32, 128
_MOST_ROWS = 1 << 20

# A product gathers the lowest bits of eight bytes in its top byte.
_PACK = """
global const uchar *from = mask + (long)y * mask_width + 32 * x;
const int count = MIN(32, mask_width - 32 * x);
uint word = 0;
#if CPU && defined(__clang__) && defined(__ENDIAN_LITTLE__)
typedef ulong __attribute__((aligned(1))) bytes;
if (count == 32) {
    UNROLL for (int n = 0; n < 4; n++)
        word |= (uint)(((global const bytes *)from)[n] * 0x0102040810204080ul >> 56) << 8 * n;
    return word;
}
#endif
for (int n = 0; n < count; n++) word |= (uint)from[n] << n;
return word;
"""


@kernel
def _local_maxima(image: Any, around: Any, above: Any) -> Any:
    return (image >= around) & (image > above)


@operation
def local_maxima(image: Stage, above: Stage | float, size: Size = 3) -> Stage:
    """The mask of pixels over `above` that none in the rectangle around them exceeds."""
    if not all(side % 2 for side in sides("size", size, LARGEST_WINDOW)):
        raise StrettoError(f"size must be odd, for the pixel to be in the middle, not {size}.")
    return _local_maxima.stage(image, dilate(image, size), operand(above))


def _step(
    step: str, inputs: dict[str, Stage], shape: tuple[int, ...], dtype: type, **options: Any
) -> Stage:
    """One of the kernels of label.cl, which are written with what is in forest.cl."""
    source = source_beside(__file__, "label")
    stage = Kernel("label", source, inputs, shape, dtype, defines={step: 1}, halo=None, **options)
    stage.functions = [source_beside(__file__, "forest")]
    return stage


@operation
def label(mask: Stage, diagonal: bool = False) -> Stage:
    """Numbers the connected parts from 1, in the order of their first pixels; the rest is 0.

    Pixels connect by their sides, and with `diagonal` by their corners too.
    """
    rows, columns = plane(mask).shape
    if mask.dtype != bool:
        mask = Map("label", "return pixel != 0;", {"pixel": mask}, bool)
    words = math.ceil(columns / _WORD)
    bits = Map("label", _PACK, {"mask": mask}, np.uint32, shape=(rows, words), reach={"mask": None})
    forest = _step(
        "JOIN_RUNS",
        {"bits": bits},
        (rows, words * _WORD // 2),
        np.int32,
        grid=(words, rows),
        scalars={"diagonal": bool(diagonal)},
        clear=True,
    )
    inputs = {"bits": bits, "forest": forest}
    roots = _step("FIND_ROOTS", inputs, (rows, words + 1, 2), np.uint32, grid=(_TEAM, rows))
    above = _step("ADD_ROWS", {"roots": roots}, (rows,), np.int32, team=True)
    inputs |= {"roots": roots, "above": above}
    return _step("PAINT", inputs, mask.shape, np.int32, grid=(columns, rows))


def _labels(image: Stage) -> Stage:
    if image.dtype.name not in ("bool", "int32"):
        raise StrettoError("It takes a mask, such as `image > level`, or what label() gives.")
    return label(image) if image.dtype == bool else plane(image)


@operation
@reading
def count_components(labels: Stage) -> Stage:
    """The number of connected parts in a mask, or the highest of labels."""
    most = Fold("count_components", _labels(labels), "max")
    return Map("count_components", "return MAX(most, 0.0f);", {"most": most}, np.int32)


@operation
def components(labels: Stage, most: int = 1000) -> Stage:
    """A table of `most` rows: the x, y and area of each part of a mask, or of each label from 1.

    Rows that are left over have no area, and NaN for x and y. Too few rows are an error.
    """
    most, labels = whole("most", most, 1, _MOST_ROWS), _labels(labels)
    moments = Kernel(
        "components",
        source_beside(__file__, "moments"),
        {"labels": labels},
        (most + 1, 5),
        np.uint32,
        grid=(math.ceil(labels.shape[1] / _WORD), labels.shape[0]),
        clear=True,
        halo=None,
    )

    def tabulate(sums: NDArray[np.uint32]) -> NDArray[np.float32]:
        if found := sums[:, 0, 0].max():
            raise StrettoError(
                f"Stage 'components' met a frame with {found} of them, and has room for {most}. "
                "Give it a larger `most`, or a mask with fewer."
            )
        tables = np.tile(np.array([np.nan, np.nan, 0], np.float32), (len(sums), most, 1))
        used = np.nonzero(sums[:, 1:, 0])
        rows = sums[:, 1:][used].astype(float)
        centres = (rows[:, 1::2] + rows[:, 2::2] * 2**32) / rows[:, :1]
        tables[used] = np.column_stack([centres, rows[:, 0]])
        return tables

    table = Host("components", tabulate, [moments], (most, 3))
    table.columns = "x", "y", "area"
    return table
