"""`stretto demo` and its options."""

import math
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ...page.options import PageOptions, page_if


def _duration(_: object, seconds: float) -> None:
    if not 0 < seconds < math.inf:
        raise ValueError("It must be a number above 0.")


def demo(
    *,
    seconds: Annotated[float, Parameter(validator=_duration)] = 14,
    out: Path | None = None,
    page: Annotated[bool, Parameter(negative=())] = False,
    site: PageOptions | None = None,
) -> int:
    """Count particles on the simulated bench, from warming up to the summary.

    Parameters
    ----------
    seconds
        How long to count. Setting up takes a few seconds more.
    out
        The folder for the run, which must be new. By default, one under runs/.
    page
        Also serve the live page, for a browser.
    """
    from ..launch import launch

    protocol = Path(__file__).parents[2] / "demos" / "counting.py"
    return launch(protocol, ["--seconds", str(seconds)], None, out, page=page_if(page, site))
