"""`stretto process` and its options."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter


def process(
    graph: Path,
    /,
    *inputs: Path,
    out: Path,
    set: Annotated[list[str] | None, Parameter(negative=())] = None,
    profile: Path | None = None,
    colour: Annotated[bool, Parameter(negative=())] = False,
    frames: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    dataset: str | None = None,
    position: int | None = None,
    channel: int | None = None,
    plane: int | None = None,
    shape: tuple[int, int] | None = None,
    dtype: str | None = None,
    device: str | None = None,
    cluster: str | None = None,
) -> None:
    """Run a saved graph on a file, a folder of images or a recorded run.

    Parameters
    ----------
    graph
        The graph's text file.
    inputs
        TIFF, HDF5, .npy or raw files, folders of images, or runs' folders.
    out
        A new folder for all outputs, a new .tif for one image, or a new .csv for readings.
        With several inputs, a folder that gets a folder for each.
    set
        A parameter's value, such as level=120. Give it once for each.
    profile
        Print each stage's time, and write a trace for Perfetto to this new .json file.
    colour
        Give the graph red, green and blue together.
    frames
        A range such as 100:200, with the end left out.
    dataset
        Which data set, where a file holds several, or which counting of a run.
    position
        Which stage position, from 0.
    channel
        Which channel, from 0.
    plane
        Which focal plane, from 0.
    shape
        The rows and columns of a raw file with no sidecar.
    dtype
        Its pixel type, such as uint16 or ">u2".
    device
        Part of an OpenCL device's name, or several: "H100,CPU" or "all". By default, the best.
    cluster
        The address of a dask scheduler whose workers see the inputs at the same paths.
    """
    from ..processing import run_graph
    from ..recordings import Reading

    reading = Reading(frames, dataset, position, channel, plane, shape, dtype, None)
    run_graph(
        graph,
        inputs,
        reading,
        out,
        set or [],
        trace=profile,
        colour=colour,
        device=device,
        cluster=cluster,
    )
