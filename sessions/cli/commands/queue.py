"""`stretto queue` and its options."""

from typing import Annotated, Any

from cyclopts import App, Parameter

queue = App(name="queue", help="Have a server run its installed protocols.", version_flags=())
_HERE = "localhost"
_Server = Annotated[str, Parameter(help="The server's address, as host or host:port.")]
_Flag = Annotated[bool, Parameter(negative=())]
_Text = Annotated[str, Parameter(allow_leading_hyphen=True)]


@queue.default
@queue.command(name="list")
def list_(*, server: _Server = _HERE, json: _Flag = False) -> int:
    """List the entries, and say what the queue is doing."""
    return _do(server, "show", json)


@queue.command
def protocols(name: str | None = None, /, *, server: _Server = _HERE) -> int:
    """List the installed protocols, or the arguments of one."""
    return _do(server, "protocols", name)


@queue.command
def add(protocol: str, /, *options: _Text, server: _Server = _HERE, dry_run: _Flag = False) -> int:
    """Check a protocol's arguments, and queue it.

    Parameters
    ----------
    protocol
        The name of an installed protocol.
    options
        Its own arguments. `stretto queue protocols NAME` lists them.
    dry_run
        Queue nothing, but play it against twins of the server's devices.
    """
    return _do(server, "rehearse" if dry_run else "add", protocol, options)


@queue.command
def follow(number: int | None = None, /, *, server: _Server = _HERE) -> int:
    """Show what an entry prints, and answer its questions. Ctrl-C leaves it running.

    Parameters
    ----------
    number
        By default the entry that runs, or else the next, or else the last.
    """
    return _do(server, "follow", number)


@queue.command
def answer(text: _Text, /, *, server: _Server = _HERE) -> int:
    """Answer the question that the running entry has asked."""
    return _do(server, "answer", text)


@queue.command
def remove(number: int, /, *, server: _Server = _HERE) -> int:
    """Take an entry that is not running off the list."""
    return _do(server, "order", "remove", number)


@queue.command
def pause(*, server: _Server = _HERE) -> int:
    """Pause the running entry: the pumps stop and the light goes out."""
    return _do(server, "order", "pause")


@queue.command
def resume(*, server: _Server = _HERE) -> int:
    """End that pause."""
    return _do(server, "order", "resume")


@queue.command
def abort(number: int | None = None, /, *, server: _Server = _HERE) -> int:
    """End the running entry, if it has this number. The rig is made safe, and the queue holds."""
    return _do(server, "order", "abort", number)


@queue.command
def hold(*, server: _Server = _HERE) -> int:
    """Let the running entry finish, and start no other."""
    return _do(server, "order", "hold")


@queue.command
def start(*, server: _Server = _HERE) -> int:
    """Go on with the waiting entries, after a hold, a failure, an abort or a restart."""
    return _do(server, "order", "start")


@queue.command
def retry(number: int, /, *, server: _Server = _HERE) -> int:
    """Go on with an entry that did not complete, from its last finished step."""
    return _do(server, "order", "retry", number)


def _do(server: str, task: str, *arguments: Any) -> int:
    from .. import queueing

    return queueing.at(server, getattr(queueing, task), *arguments)
