"""The stages that lead from frames to measured peaks. docs/detection.md gives the method."""

import math
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ..graph import LANES, Host, Kernel, Source, Sparse, Stage, source_beside
from ..statistics import brightness, motion
from ..statistics.planes import bin2, gaussian, gaussian_taps, total
from .settings import BLOCK, WINDOW, DetectorSettings
from .sighting import HEAD, PATCH, SPAN

_SIGMAS = (1.3, 2.5, 4.5)  # Any spot from 1 to 6 pixels keeps 95 % of its score in one of them.
_TILE = 16  # Bins on a side, for the local median and noise.
_MEMORY = 24  # Steps over which the noise is pooled.
_SIGHTING = 1.25  # Times the threshold, so that noise alone rarely makes a provisional landing.
_PIXELS_A_PEAK = 200  # More peaks than this allows in one step are no particles.
# For white noise, at each scale: what spread.cl finds as a share of what it would around the true
# mean, and the relative error of one tile's estimate.
_TILE_BIASES = (0.993, 0.975, 0.925)
_TILE_ERRORS = (0.22, 0.24, 0.42)
# Narrow filters offer noise more independent places to pass the threshold.
_HANDICAPS = (1.06, 1.0, 1.0)

_source = partial(source_beside, __file__)
Floats = NDArray[np.float32]


def pipeline(
    frames: Source,
    settings: DetectorSettings,
    plan: Callable[[Floats], NDArray[np.int32]],
    on_peaks: Callable[[NDArray[np.int32], NDArray[np.int32], Floats], None],
) -> Stage:
    """Returns the sink, a `Sparse` over the listing of peaks.cl.

    `plan` turns each frame's brightness and motion into each step's windows: how many blocks before
    and after its boundary can be compared.
    """
    columns = frames.shape[1] // 2
    quantum = 0.0 if frames.dtype.kind == "f" else 1.0
    black = settings.black_level
    bins = bin2(frames, black)
    levels = brightness(bins, columns, black)
    motions = motion(bins, levels, columns, quantum)
    windows = Host("windows", plan, [motions], (2,), np.int32, period=BLOCK)

    timing = {"BLOCK": BLOCK, "WINDOW": WINDOW, "BLIND": "((float8)1e20f)"}
    blocks = Kernel(
        "blocks",
        _source("blocks"),
        {"frames": frames, "levels": levels, "motions": motions},
        (2, *bins.shape),
        defines=timing,
        scalars={"full_scale": settings.full_scale or 0, "black": black, "quantum": quantum},
        period=BLOCK,
        halo=1,
    )
    inputs = {"blocks": blocks.past(2 * WINDOW - 1), "windows": windows}
    change = Kernel("change", _source("change"), inputs, (3, *bins.shape), defines=timing)
    fit, residual = _without_nuisances(change)
    score = _score(change, residual, columns, settings.sign)

    peaks = Kernel(
        "peaks",
        _source("peaks"),
        {"score": score.past(2), "fit": fit},
        (most_peaks(frames.shape) + 1, 4),
        np.int32,
        defines={"SIGHTING": f"{_SIGHTING}f"},
        scalars={"threshold": settings.threshold},
        grid=(bins.shape[1] // LANES, bins.shape[0]),
        clear=True,
        halo=None,
    )
    return Sparse(
        "measure",
        _source("nuisance", "trace", "spot", "measure"),
        peaks,
        {
            "frames": frames.past(SPAN),
            "levels": levels.past(SPAN),
            "windows": windows.past(1),
            "change": change.past(1),
            "fit": fit.past(1),
        },
        (3, HEAD + SPAN + PATCH**2),
        on_peaks,
        defines={**timing, "HEAD": HEAD, "SPAN": SPAN, "PATCH": PATCH, "SIGMAS": _floats(_SIGMAS)},
        scalars={"threshold": settings.threshold, "black": black},
    )


def most_peaks(shape: tuple[int, ...]) -> int:
    return max(math.prod(shape) // _PIXELS_A_PEAK, 256)


def _without_nuisances(change: Stage) -> tuple[Stage, Stage]:
    _, rows, width = change.shape
    grid = width // LANES, math.ceil(rows / _TILE)
    source, shape = _source("nuisance", "nuisance_sums"), (math.prod(grid), 16)
    fit = total(
        Kernel("nuisances", source, {"change": change}, shape, grid=grid, defines={"TILE": _TILE})
    )
    inputs = {"change": change, "fit": fit}
    return fit, Kernel("residual", _source("nuisance", "residual"), inputs, (rows, width), halo=1)


def _score(change: Stage, residual: Stage, columns: int, sign: int) -> Stage:
    in_bins = [math.hypot(sigma, 0.5) / 2 for sigma in _SIGMAS]
    fine, medium, wide = (gaussian(residual, sigma) for sigma in in_bins)
    scales = {"fine": fine, "medium": medium, "wide": wide}
    # What each filter leaves of white noise of deviation 1, and the mean root of its lower half.
    floors = np.array([np.sum(gaussian_taps(sigma) ** 2) for sigma in in_bins])
    roots = math.gamma(0.75) * 2**0.25 / (2 * math.sqrt(math.pi)) * np.sqrt(floors) * _TILE_BIASES

    grid = math.ceil(columns / _TILE), math.ceil(residual.shape[0] / _TILE)
    spread = Kernel(
        "spread",
        _source("spread"),
        {**scales, "change": change},
        (grid[1], grid[0], 8),
        defines={"TILE": _TILE},
        scalars={"columns": columns, "sign": sign},
        grid=grid,
        halo=_TILE,
    )
    noise = Kernel(
        "noise",
        _source("noise"),
        {"spread": spread.past(_MEMORY - 1)},
        (grid[1], grid[0], 4),
        defines={
            "TILE": _TILE,
            "MEMORY": _MEMORY,
            "QUIET_ROOTS": _floats(roots),
            "TILE_ERRORS": _floats(_TILE_ERRORS),
            "FLOORS": _floats(floors * _HANDICAPS),
        },
        grid=grid,
        halo=1,
    )
    return Kernel(
        "score",
        _source("score"),
        {**scales, "noise": noise},
        (3, *residual.shape),
        defines={"TILE": _TILE},
        scalars={"columns": columns},
    )


def _floats(values: Iterable[float]) -> str:
    return ", ".join(f"{value:.6e}f" for value in values)
