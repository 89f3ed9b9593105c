"""The `stretto` command.

`run` and `demo` use three processes. The command's own only watches the other two, so that it can
answer a signal and give an exit status whatever the protocol is doing:

    launch.py (signals, summary, exit status)
      ├── runner.py (the protocol, live progress) ◀── socket ──┐
      └── host.py   (devices, ring, loops, journal) ◀──────────┘
            └── the guardian, where there are real instruments
"""

from .exits import exit_with


def main() -> None:
    """Runs the command line."""
    exit_with(_dispatch)


def _dispatch() -> object:
    from .commands import app

    return app(result_action="return_value")
