"""The functions that only the shell has. Their docstrings are their help."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from ...devices import StrettoError
from .files import new_file
from .jobs import Jobs
from .names import BLOCKS
from .tables import explain, is_device, render, table

_TOUR = [
    ("rig   rig.laser", "values, units, limits and state"),
    ("help(rig.pump)   ramp?", "what it offers and takes"),
    ('rig.laser.power.set("10 mW")', "a call; `await` is put in for you"),
    ("rig.counter.start()", "count landings while you work"),
    ("show()   plot()", "the latest frame, the latest scan"),
    ("background(call(...))", "run beside the prompt"),
    ("jobs()   cancel(1)", "list jobs, cancel one"),
    ('save("assay.py")', "what was typed, as a protocol"),
    ("Tab   Ctrl-R   Alt-Enter", "complete, search the history, run a block"),
    ("Ctrl-C   Ctrl-Z", "stop the command; pause or continue the rig"),
    ("Ctrl-D", "make the rig safe and leave"),
]


class Commands:
    def __init__(self, rig: Any, jobs: Jobs, protocol: Callable[[], str]) -> None:
        self._rig, self._jobs, self._protocol = rig, jobs, protocol

    def by_name(self) -> dict[str, Any]:
        own = self.help, self.jobs, self.show, self.plot, self.save, self.exit
        functions = (*own, self._jobs.background, self._jobs.cancel)
        return {function.__name__: function for function in functions} | {"quit": self.exit}

    def help(self, thing: Any = None) -> None:
        """Explains a device, a parameter or a function. `thing?` does the same."""
        if thing is not None:
            return explain(thing)
        rows = table("", "")
        rows.columns[0].style = "bold"
        for row in _TOUR:
            rows.add_row(*row)
        blocks = " ".join(name for name in BLOCKS if name.islower())
        render(rows, "", f"Ready to use: {blocks}, and np, trio, time, math")

    def jobs(self) -> None:
        """Lists the background jobs that run, and the last ten that have ended."""
        listed = [job for job in self._jobs.all if job.until][-10:] + list(self._jobs.running())
        rows = table("job", "state", "time", "doing")
        for job in listed:
            seconds = (job.until or time.monotonic()) - job.since
            rows.add_row(str(job.number), job.state, f"{seconds:.0f} s", job.title)
        render(rows if listed else "No jobs.")

    async def show(self, what: Any = None, file: str | Path | None = None) -> None:
        """Draws the latest frame, of a given camera or the first, or any 2-D array.

        With `file` it is saved instead: as a picture, or as a .tif with its own pixel values.
        """
        from .pictures import show_frame

        if isinstance(what, str | Path):
            what, file = None, what
        if what is None or is_device(what):
            what = await self._rig.frames.latest(what and what.name)
        show_frame(what, file)

    async def plot(self, what: Any = None, y: Any = None, file: str | Path | None = None) -> None:
        """Draws the latest scan, also while it runs, or a given one, or `plot(x, y)`.

        `plot(data, "image.sharpness")` picks one reading. With `file` it is saved as a picture.
        """
        from ...control.scans import latest_scan
        from .pictures import plot_scan, plot_values

        if isinstance(what, str | Path):
            what, file = None, what
        what = await latest_scan(self._rig) if what is None else what
        if hasattr(what, "coords"):
            plot_scan(what, getattr(y, "name", y), file)
        elif not hasattr(what, "__len__"):
            raise StrettoError(f"plot needs a scan or a list of values, not {what!r:.60}")
        else:
            plot_values(*((None, what) if y is None else (what, y)), file)

    def save(self, file: str | Path) -> None:
        """Writes what was typed as a protocol for `stretto run`, with each `await` put in.

        What failed, and what only showed something, is left out.
        """
        protocol = self._protocol()
        with new_file(file) as opened:
            opened.write(protocol.encode())

    def exit(self, status: int = 0) -> NoReturn:
        """Makes the rig safe, and leaves. So does Ctrl-D."""
        raise SystemExit(status)
