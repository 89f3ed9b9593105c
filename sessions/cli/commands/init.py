"""`stretto init` and its options."""

from pathlib import Path


def init(folder: Path = Path(), /) -> None:
    """Write a starter rig file and protocol, and list the serial ports. Nothing is overwritten.

    Parameters
    ----------
    folder
        Where to write them. By default, here.
    """
    from ..init import start

    start(folder)
