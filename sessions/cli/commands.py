"""The commands and their options. Nothing heavy is imported until one of them runs."""

import math
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from .detect import detect

app = App(
    name="stretto",
    help="Experiment control, with live image processing.",
    help_format="plaintext",
    suppress_keyboard_interrupt=False,  # the exit status names the signal
)


def _version() -> str:
    from importlib.metadata import version

    return version("stretto")


app.version = _version


def _duration(_: object, seconds: float) -> None:
    if not 0 < seconds < math.inf:
        raise ValueError("It must be a number above 0.")


@app.command
def demo(
    *, seconds: Annotated[float, Parameter(validator=_duration)] = 14, out: Path | None = None
) -> int:
    """Count particles on the simulated bench, from warming up to the summary.

    Parameters
    ----------
    seconds
        How long to count. Setting up takes a few seconds more.
    out
        The folder for the run, which must be new. By default, one under runs/.
    """
    from .launch import launch

    protocol = Path(__file__).parents[1] / "demos" / "counting.py"
    return launch(protocol, ["--seconds", str(seconds)], None, out)


@app.command(help_flags=(), version_flags=())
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
        app.help_print(["run"])
        return int(protocol is None)
    from .launch import launch

    return launch(protocol, options, rig, out)


app.command(detect)


@app.command
def init(folder: Path = Path(), /) -> None:
    """Write a starter rig file and protocol, and list the serial ports. Nothing is overwritten.

    Parameters
    ----------
    folder
        Where to write them. By default, here.
    """
    from .init import start

    start(folder)


@app.command
def doctor(*, rig: Path | None = None) -> int:
    """Check this computer and a rig's instruments, and change nothing.

    Parameters
    ----------
    rig
        The rig file. By default, the simulated rig.
    """
    from .doctor import examine

    return examine(rig)
