"""`stretto reconstruct` and its options."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

Flag = Annotated[bool, Parameter(negative=())]
Range = Annotated[str | None, Parameter(allow_leading_hyphen=True)]


def reconstruct(
    input: Path,
    /,
    *,
    out: Path,
    scan: int | None = None,
    rows: Range = None,
    centre: Annotated[float | None, Parameter(alias="--center")] = None,
    angles: Range = None,
    flats: Path | None = None,
    darks: Path | None = None,
    values: Literal["counts", "transmission", "attenuation"] = "counts",
    pixel_size: str | None = None,
    method: Literal["fourier", "fbp", "sirt", "sart"] | None = None,
    filter: Literal["ramp", "shepp-logan", "cosine", "hamming", "hann"] | None = None,
    iterations: int | None = None,
    tv: float | None = None,
    nonnegative: Flag = False,
    rings: Flag = False,
    outliers: float | None = None,
    phase: tuple[str, str, float] | None = None,
    tilt: float = 0,
    device: str | None = None,
    cluster: str | None = None,
) -> None:
    """Reconstruct the slices of a tomographic scan.

    Parameters
    ----------
    input
        A Data Exchange or NXtomo file, a folder of images, a stack, or a run's folder.
    out
        A new .tif, which gets one float32 page a slice.
    scan
        Which of several scans, from 1. Of a run's, by default the last that is whole.
    rows
        The detector's rows to make slices of, such as 100:110. By default, all.
    centre
        The column, from 0, that sees the axis. By default, it is found.
    angles
        0:180 (even steps, without the end), 0..180 (with it), or a file of one angle a line.
    flats
        A file or folder of images without the sample.
    darks
        A file or folder of images without the beam.
    values
        What the projections hold. Only counts need flats.
    pixel_size
        At the sample, such as "1.3 um". With one, values are per mm, and otherwise per pixel.
    method
        By default, fourier.
    filter
        For fourier and fbp. By default, ramp.
    iterations
        For sirt (50 by default) and sart (3).
    tv
        For sirt and sart: the weight of total variation, in attenuation per pixel.
    nonnegative
        For sirt and sart: allow no value below 0.
    rings
        Remove ring artefacts.
    outliers
        Replace pixels whose transmission is this far from their neighbours', such as 0.1.
    phase
        Retrieve the phase, given the distance, energy and delta/beta: "100 mm" "20 keV" 300.
    tilt
        For laminography: the degrees by which the axis leans towards the beam.
    device
        Part of the name of an OpenCL device, or several with commas. By default, the best.
    cluster
        The address of a dask scheduler.
    """
    from ..reconstruction import Request, reconstruct_scan

    chosen = {"method": method, "filter": filter, "iterations": iterations, "tv": tv}
    options = {key: value for key, value in chosen.items() if value is not None}
    options |= {"nonnegative": True} if nonnegative else {}
    request = Request(rows, centre, values, pixel_size, rings, outliers, phase, tilt, options)
    reconstruct_scan(input, out, request, angles, flats, darks, scan, device, cluster)
