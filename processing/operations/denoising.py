"""Denoising that keeps edges: wavelet shrinkage and non-local means."""

from typing import Any

import numpy as np

from ...acquisition import StrettoError
from ..compiler import kernel
from ..graph import Stage, operation
from .arithmetic import subtract
from .checks import plane, real, whole
from .levels import convert

_SIGNS = (-1, 1)


@kernel
def _coarser(image: Any, step: int) -> Any:
    near, far = -(step // 2), step - step // 2
    return 0.25 * (image[near, near] + image[near, far] + image[far, near] + image[far, far])


@kernel
def _noise(image: Any, coarser: Any, threshold: Any, step: int) -> Any:
    """What soft thresholding takes from a pixel, over the four Haar blocks that it is a corner of."""
    limit = 2 * threshold / step
    total = 0.0
    for sy, sx in [(sy, sx) for sy in _SIGNS for sx in _SIGNS]:
        dy, dx = sy * step, sx * step
        a, b, c, d = image[0, 0], image[0, dx], image[dy, 0], image[dy, dx]
        details = (a - b) + (c - d), (a + b) - (c + d), (a - b) - (c - d)
        total += sum(min(max(each, -limit), limit) for each in details) / 4
        if coarser is not None:
            total += coarser[dy // 2, dx // 2]
    return total / 4


@operation
def wavelet_denoise(image: Stage, threshold: Stage | float, levels: int = 3) -> Stage:
    """Shrinks Haar coefficients by `threshold`, at every placing of the blocks, so none shows.

    Two to three times the noise's standard deviation is a good threshold.
    """
    if not isinstance(threshold, Stage):
        threshold = real("threshold", threshold, 0)
    images = [convert(plane(image), np.float32)]
    for level in range(whole("levels", levels, 1, 6) - 1):
        images.append(_coarser.stage(images[-1], 1 << level, name="wavelet"))
    noise = None
    for level, each in reversed(list(enumerate(images))):
        noise = _noise.stage(each, noise, threshold, 1 << level, name="wavelet")
    return subtract(images[0], noise)


@kernel(border="mirror")
def _non_local_means(image: Any, strength: Any, patch: range, search: range) -> Any:
    scale = -1 / max(strength * strength * len(patch) ** 2, 1e-30)
    total, weights = 0.0, 0.0
    for dy in list(search):
        for dx in list(search):
            distance = sum((image[dy + i, dx + j] - image[i, j]) ** 2 for i in patch for j in patch)
            weight = np.exp(distance * scale)
            total += weight * image[dy, dx]
            weights += weight
    return total / weights


@operation
def non_local_means(
    image: Stage, strength: Stage | float, patch: int = 5, search: int = 11
) -> Stage:
    """Averages pixels within a square of `search` whose surrounding `patch` looks alike."""
    patch, search = whole("patch", patch, 1, 11), whole("search", search, 1, 41)
    if not patch % 2 == search % 2 == 1:
        raise StrettoError(f"patch and search must be odd, not {patch} and {search}.")
    if not isinstance(strength, Stage):
        strength = real("strength", strength, 0)
    windows = [range(-(n // 2), n // 2 + 1) for n in (patch, search)]
    return _non_local_means.stage(convert(plane(image), np.float32), strength, *windows)
