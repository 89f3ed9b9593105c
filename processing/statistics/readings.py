"""Operations that give one number for each frame."""

import math
from collections.abc import Sequence

from ...acquisition import StrettoError
from ..graph import Fold, Map, Stage, operation, reading

_GRADIENT = """
const float falling = image(1, 1) - image(-1, -1), rising = image(-1, 1) - image(1, -1);
const float across = falling + rising + 2.0f * (image(0, 1) - image(0, -1));
const float down = falling - rising + 2.0f * (image(1, 0) - image(-1, 0));
return (across * across + down * down) * (1.0f / 64);
"""


def within(image: Stage, region: Sequence[int] | None) -> Stage:
    """The part (x, y, width, height) of an image, which is read in place by what follows."""
    if region is None:
        return image
    if len(image.shape) != 2 or len(region) != 4 or any(side != int(side) for side in region):
        raise StrettoError(f"a region is (x, y, width, height) in a grey image, not {region}.")
    (x, y, width, height), (rows, columns) = map(int, region), image.shape
    if not (0 <= x < x + width <= columns and 0 <= y < y + height <= rows):
        raise StrettoError(
            f"the region (x, y, width, height) = {tuple(region)} "
            f"does not lie within {columns}×{rows} pixels."
        )
    body = f"return image[(y + {y}) * image_width + x + {x}];"
    inputs, shape = {"image": image}, (height, width)
    return Map("region", body, inputs, image.dtype, shape=shape, reach={"image": None})


@operation
@reading
def mean(image: Stage, region: Sequence[int] | None = None) -> Stage:
    """The mean of the pixels, or of those in a region (x, y, width, height)."""
    part = within(image, region)
    return Fold("mean", part, "sum", 1 / math.prod(part.shape))


@operation
@reading
def sharpness(image: Stage, region: Sequence[int] | None = None) -> Stage:
    """The mean squared gradient (Sobel's) over the mean square, so brightness does not count."""
    part = within(image, region)
    floats = Map("sharpness", "return pixel;", {"pixel": part})
    edges = Map("sharpness", _GRADIENT, {"image": floats}, reach={"image": (1, 1)})
    squares = Map("sharpness", "return (float)a * a;", {"a": within(image, region)})
    sums = {"a": Fold("sharpness", edges, "sum"), "b": Fold("sharpness", squares, "sum")}
    return Map("sharpness", "return b == 0.0f ? 0.0f : a / b;", sums)
