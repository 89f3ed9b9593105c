"""`stretto shell` and its options."""

from pathlib import Path


def shell(*, rig: Path | None = None, out: Path | None = None) -> int:
    """Work the rig from a Python prompt. Leaving makes it safe.

    Parameters
    ----------
    rig
        The rig file. By default, the simulated rig.
    out
        The folder for the run, which must be new. By default, one under runs/.
    """
    from ...private import PrivateRig
    from ...shell.start import run_shell

    return run_shell(lambda ask: PrivateRig(rig, out, ask), simulated=rig is None)
