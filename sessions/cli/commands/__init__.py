"""The commands: each module here has a function, or a group, of its own name.

None imports anything heavy until it runs.
"""

import pkgutil
from importlib import import_module

from cyclopts import App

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

for _, name, _ in pkgutil.iter_modules(__path__):
    app.command(getattr(import_module(f".{name}", __name__), name))
app["run"].help_flags = app["run"].version_flags = ()  # they belong to the protocol
