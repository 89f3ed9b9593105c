"""`stretto doctor` and its options."""

from pathlib import Path


def doctor(*, rig: Path | None = None) -> int:
    """Check this computer and a rig's instruments, and change nothing.

    Parameters
    ----------
    rig
        The rig file. By default, the simulated rig.
    """
    from ..doctor import examine

    return examine(rig)
