"""`stretto fetch` and its options."""

from pathlib import Path


def fetch(run: str | None = None, /, *, out: Path | None = None, server: str = "localhost") -> None:
    """Copy a finished run from a server, or list the server's runs.

    Parameters
    ----------
    run
        Its name on the server.
    out
        A new folder. By default, one of the run's name in the present folder.
    server
        The server's address, as host or host:port.
    """
    from ..fetching import fetch_run

    fetch_run(server, run, out)
