"""Draws frames and curves with characters, which any terminal shows, or into a picture file."""

# pyright: reportUnknownMemberType=false, reportUnknownArgumentType=false
# pyright: reportUnknownVariableType=false

import math
import shutil
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...devices import StrettoError
from .files import new_file
from .tables import render

_SHADES = " .:-=+*#%@"


class Axis(NamedTuple):
    label: str
    values: NDArray[Any]


def show_frame(frame: Any, file: str | Path | None) -> None:
    pixels = np.asarray(frame)
    if pixels.ndim != 2 or not pixels.size or pixels.dtype.kind not in "buif":
        raise StrettoError(f"show needs rows and columns of numbers, not {frame!r:.60}")
    if file is None:
        facts = f"{pixels.shape[1]} × {pixels.shape[0]} {pixels.dtype}, {_range(pixels)}"
        _draw_image(pixels, f"{facts}, mean {np.nanmean(pixels):.5g}", enlarge=False)
    elif Path(file).suffix.lower() in (".tif", ".tiff"):
        import tifffile

        with new_file(file) as opened:
            tifffile.imwrite(opened, pixels)
    else:
        figure, axes = _figure()
        low, high = _levels(pixels)
        figure.colorbar(axes.imshow(pixels, cmap="gray", vmin=low, vmax=high), shrink=0.6)
        _save(figure, file)


def plot_scan(data: Any, name: str | None, file: str | Path | None) -> None:
    """Each reading of a labelled array: a curve over one axis, or a map over two."""
    readings = dict(data.data_vars) if hasattr(data, "data_vars") else {data.name: data}
    if name is not None:
        if name not in readings:
            raise StrettoError(f"the scan has no {name!r}, but {', '.join(map(str, readings))}")
        readings = {name: readings[name]}
    drawable = [a for a in readings.values() if a.dtype.kind in "buif" and a.ndim in (1, 2)]
    if not drawable:
        raise StrettoError("plot needs numbers over one or two axes; choose some with `.isel(...)`")
    plot_all(
        [[*(_axis(array[dim]) for dim in array.dims), _axis(array)] for array in drawable], file
    )


def plot_values(x: Any, y: Any, file: str | Path | None) -> None:
    across, up = _numbers(range(len(y)) if x is None else x), _numbers(y)
    if across.values.shape != up.values.shape:
        raise StrettoError(f"plot got {len(across.values)} places for {len(up.values)} values")
    plot_all([[across, up]], file)


def plot_all(plots: list[list[Axis]], file: str | Path | None) -> None:
    _finite(np.concatenate([plot[-1].values.ravel() for plot in plots]))
    if file is not None:
        figure, first = _figure(len(plots))
        for axes, (*places, value) in zip(np.atleast_1d(first), plots, strict=True):
            axes.set(xlabel=places[-1].label, ylabel=(places[0] if places[1:] else value).label)
            if places[1:]:
                mesh = axes.pcolormesh(places[1].values, places[0].values, value.values)
                figure.colorbar(mesh, label=value.label)
            else:
                axes.plot(places[0].values, value.values, ".-")
        return _save(figure, file)
    for *places, value in plots:
        if places[1:]:
            down, across = (f"{a.label} {a.values[0]:g} to {a.values[-1]:g}" for a in places)
            caption = f"{value.label} {_range(value.values)}\ndown: {down}; across: {across}"
            _draw_image(value.values, caption, enlarge=True)
        else:
            _draw_curve(places[0], value, len(plots))


def _axis(array: Any) -> Axis:
    unit = array.attrs.get("units")
    return Axis(f"{array.name} ({unit})" if unit else str(array.name), array.values)


def _numbers(values: Any) -> Axis:
    values = list(values)
    unit = getattr(next(iter(values), None), "unit", "")
    return Axis(unit, np.array([float(value.to(unit) if unit else value) for value in values]))


def _finite(values: NDArray[Any]) -> NDArray[Any]:
    if not (finite := values[np.isfinite(values)]).size:
        raise StrettoError("there are no values to draw")
    return finite.astype(float)


def _range(values: NDArray[Any]) -> str:
    return f"{_finite(values).min():.5g} to {_finite(values).max():.5g}"


def _levels(values: NDArray[Any]) -> tuple[float, float]:
    """Black and white. A hot pixel must not make all the rest dark."""
    low, high = np.percentile(_finite(values), [0.1, 99.9])
    return low, high if high > low else low + 1


def _draw_image(values: NDArray[Any], caption: str, enlarge: bool) -> None:
    """A character is twice as high as wide, so it shows two pixels."""
    from PIL import Image
    from rich.color import Color
    from rich.segment import Segment, Segments
    from rich.style import Style

    columns, rows = shutil.get_terminal_size()
    room = columns - 1, 2 * max(rows - 7, 4)
    scale = min(room[0] / values.shape[1], room[1] / values.shape[0])
    if enlarge and scale > 1:
        scale = math.floor(min(scale, max(32 / max(values.shape), 1)))
    size = max(round(values.shape[1] * scale), 1), 2 * math.ceil(values.shape[0] * scale / 2)
    image = Image.fromarray(np.nan_to_num(values.astype(np.float32), nan=_finite(values).min()))
    small = np.asarray(image.resize(size, Image.Resampling.BOX))
    low, high = _levels(small)
    grey = (np.clip((small - low) / (high - low), 0, 1) * 255).astype(int).tolist()
    colours = [Color.from_rgb(level, level, level) for level in range(256)]
    segments: list[Segment] = []
    for upper, lower in zip(grey[::2], grey[1::2], strict=True):
        for top, bottom in zip(upper, lower, strict=True):
            character = "▀" if sys.stdout.isatty() else _SHADES[(top + bottom) * 10 // 512]
            segments.append(Segment(character, Style.from_color(colours[top], colours[bottom])))
        segments.append(Segment.line())
    render(Segments([*segments, Segment(caption, Style(dim=True))]))


def _draw_curve(x: Axis, y: Axis, count: int) -> None:
    import plotext

    _finite(y.values)
    taken = np.isfinite(y.values) & np.isfinite(x.values)
    columns, rows = shutil.get_terminal_size()
    plotext.clear_figure()
    plotext.theme("clear")
    plotext.plot_size(min(columns - 1, 110), min(max((rows - 5) // count, 10), 22))
    plotext.plot(x.values[taken].tolist(), y.values[taken].tolist(), marker="braille", color="cyan")
    plotext.title(y.label)
    plotext.xlabel(x.label)
    drawing = plotext.build().rstrip()
    print(drawing if sys.stdout.isatty() else plotext.uncolorize(drawing))


def _figure(count: int = 1) -> tuple[Any, Any]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1.5 + 3 * count), dpi=150, layout="constrained")
    return figure, figure.subplots(count)


def _save(figure: Any, file: str | Path) -> None:
    kind = Path(file).suffix.lower()[1:]
    if kind not in figure.canvas.get_supported_filetypes():
        raise StrettoError(f"{file}: a picture's name must end in .png, .svg, .pdf or the like")
    with new_file(file) as opened:
        figure.savefig(opened, format=kind, bbox_inches="tight")
