"""`stretto run` and its options."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter


def run(
    protocol: Annotated[Path | None, Parameter(allow_leading_hyphen=True)] = None,
    /,
    *options: Annotated[str, Parameter(allow_leading_hyphen=True)],
    rig: Path | None = None,
    out: Path | None = None,
) -> int:
    """Run a protocol, and make the rig safe however it ends.

    Parameters
    ----------
    protocol
        A Python file with `async def protocol(rig, ...)`.
    options
        The protocol's own arguments. `stretto run FILE --help` lists them.
    rig
        The rig file. By default, the simulated rig.
    out
        The folder for the run, which must be new. By default, one under runs/.
    """
    if protocol is None or str(protocol) in ("--help", "-h"):
        from . import app

        app.help_print(["run"])
        return int(protocol is None)
    from ..launch import launch

    return launch(protocol, options, rig, out)
