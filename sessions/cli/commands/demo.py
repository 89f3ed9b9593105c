"""`stretto demo` and its options."""

import math
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from ...page.options import PageOptions, page_if


def _duration(_: object, seconds: float | None) -> None:
    if seconds is not None and not 0 < seconds < math.inf:
        raise ValueError("It must be a number above 0.")


def demo(
    experiment: Literal["counting", "tomography"] = "counting",
    /,
    *,
    seconds: Annotated[float | None, Parameter(validator=_duration)] = None,
    out: Path | None = None,
    page: Annotated[bool, Parameter(negative=())] = False,
    site: PageOptions | None = None,
) -> int:
    """Count particles on the simulated bench, or scan a sample on the simulated beamline.

    Parameters
    ----------
    experiment
        Which of the two.
    seconds
        How long to count (14), or the last scan takes (3). Setting up takes a few seconds more.
    out
        The folder for the run, which must be new. By default, one under runs/.
    page
        Also serve the live page, for a browser.
    """
    from ..exits import say
    from ..launch import launch

    protocol = Path(__file__).parents[2] / "demos" / f"{experiment}.py"
    rig = protocol.with_name("beamline.toml") if experiment == "tomography" else None
    if rig:
        say(f"Using the simulated beamline, {rig}.")
    options = [] if seconds is None else ["--seconds", str(seconds)]
    return launch(protocol, options, rig, out, page=page_if(page, site))
