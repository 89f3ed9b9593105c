"""`stretto shell` and its options."""

from pathlib import Path


def shell(*, rig: Path | None = None, out: Path | None = None, server: str | None = None) -> int:
    """Work the rig from a Python prompt. Leaving makes it safe.

    Parameters
    ----------
    rig
        The rig file. By default, the simulated rig.
    out
        The folder for the run, which must be new. By default, one under runs/.
    server
        Attach to `stretto serve` at HOST[:PORT]. Leaving undoes only what you have started.
    """
    from ...private import PrivateRig
    from ...shell.start import run_shell
    from ..launch import attaching

    if server and out:
        from ....devices import StrettoError

        raise StrettoError("a shell on a server writes to the server's run, so it takes no --out")
    attach = attaching(server, rig)
    return run_shell(lambda ask: PrivateRig(rig, out, ask, attach=attach), not (rig or server))
