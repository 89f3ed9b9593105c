"""All that sessions know of the operating system: signals, children and pipes (POSIX)."""

import io
import json
import os
import signal
import sys
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any, TextIO
from weakref import WeakSet

if TYPE_CHECKING:
    import socket
    import subprocess

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


class Signalled(KeyboardInterrupt):
    """A signal asked this process to stop."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number


def on_signals(handle: Callable[[int], object]) -> None:
    """Handles the signals that stop a run, also any that came while the process was starting."""

    def handler(number: int, frame: FrameType | None) -> None:
        handle(number)

    for number in STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as by nohup
            signal.signal(number, handler)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)


def on_suspend(handle: Callable[[], object] | None) -> None:
    """Takes over Ctrl-Z. With None it is ignored, also by the children that are started."""
    signal.signal(signal.SIGTSTP, (lambda _, __: handle()) if handle else signal.SIG_IGN)


def raise_on_signals() -> None:
    """The first signal raises Signalled. Those after it must not cut the clean-up short."""

    def interrupt(number: int) -> None:
        ignore_signals()
        raise Signalled(number)

    on_signals(interrupt)


def ignore_signals() -> None:
    """Unlike a handler, this lasts while the interpreter shuts down."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def relay_signals(descriptor: int) -> None:
    """Has each signal's number written to a pipe, which happens even while the GIL is held."""

    def leave_out_child() -> None:
        # Or the SIGTERM with which multiprocessing ends its workers would stop the run.
        signal.set_wakeup_fd(-1)
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor, inheritable=False)
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        unblock()

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

    os.register_at_fork(
        before=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS),
        after_in_parent=unblock,
        after_in_child=leave_out_child,
    )
    os.set_blocking(descriptor, False)
    os.set_inheritable(descriptor, False)
    signal.set_wakeup_fd(descriptor, warn_on_full_buffer=False)


def signal_name(number: int) -> str:
    return "Ctrl-C" if number == signal.SIGINT else signal.Signals(number).name


def spawn(module: str, *args: str, **options: Any) -> "subprocess.Popen[Any]":
    """Starts a module of ours, such as "cli.host". Signals wait until it is ready for them."""
    import subprocess

    with signals_held():
        # Without -P, a user's own `random.py` in the working folder would be imported by ours.
        command = [sys.executable, "-P", "-m", f"{__package__}.{module}", *args]
        return subprocess.Popen(command, **options)


@contextmanager
def signals_held() -> Generator[None]:
    """The signals that stop a run wait until the block has ended."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def alarm(seconds: float, handle: Callable[[], object]) -> Generator[None]:
    """Calls `handle` in the main thread every so often, whatever Python code runs there."""
    before = signal.signal(signal.SIGALRM, lambda _, __: handle())
    timer = signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, before)


def die_with_parent(parent: int) -> None:
    """So that a protocol in an endless loop does not outlive a command that was killed."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(1, int(signal.SIGKILL))  # PR_SET_PDEATHSIG
    if not is_parent(parent):
        os._exit(1)


@contextmanager
def private_folder() -> Generator[str]:
    """A folder for a socket, which only its owner can enter."""
    import tempfile

    short = None if len(tempfile.gettempdir()) < 70 else "/tmp"  # a socket's path has 107 bytes
    with tempfile.TemporaryDirectory(prefix="stretto-", dir=short) as folder:
        yield folder


def leave_note(file: Path, content: object) -> None:
    """Writes JSON for another process, which finds all of it or none, even after a kill."""
    draft = file.with_suffix(".part")
    draft.write_text(json.dumps(content))
    draft.replace(file)


def read_note(file: Path) -> Any:
    """What was left there, or None."""
    return json.loads(file.read_text()) if file.exists() else None


def socket_address(folder: str) -> str:
    return f"{folder}/rig"


def listen_in(folder: str) -> "socket.socket":
    """The rig's socket. Clients can connect as soon as it exists."""
    import socket

    return socket.create_server(socket_address(folder), family=socket.AF_UNIX)  # pyright: ignore[reportArgumentType]


def dial(address: str) -> "socket.socket":
    """If nobody is there any more, the connection is at its end from the start."""
    import socket

    connection = socket.socket(socket.AF_UNIX)
    if connection.connect_ex(address):
        connection.close()
        connection, nobody = socket.socketpair()
        nobody.close()
    return connection


def take_standard_input() -> int:
    """Moves standard input to a descriptor that no program started from here inherits."""
    descriptor = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return descriptor


def keep_from_forks(resource: "socket.socket") -> None:
    """A forked child that held a lifeline open would hide its parent's death."""
    _not_for_forks.add(resource)


def _close_in_fork() -> None:
    for resource in _not_for_forks:
        resource.close()


_not_for_forks: "WeakSet[socket.socket]" = WeakSet()
os.register_at_fork(after_in_child=_close_in_fork)


def is_parent(pid: int) -> bool:
    """Whether this process's parent still lives. Unlike a bare number, it cannot be another's."""
    return os.getppid() == pid


def wake(pid: int) -> None:
    """Has a process go on, in case it was stopped."""
    with suppress(OSError):
        os.kill(pid, signal.SIGCONT)


def kill_parent(pid: int, patience: float) -> None:
    """Returns once it has let go of its ports, or has had its time."""
    deadline = time.monotonic() + patience
    while is_parent(pid) and time.monotonic() < deadline:
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)
        time.sleep(0.002)


class _Forgiving(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data) or len(data)
        except OSError:
            return len(data)


def outlive_the_terminal() -> None:
    """Or a driver that prints as it switches off would fail once the terminal has been closed."""
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(
            io.BufferedWriter(_Forgiving(descriptor, "w", closefd=False)),
            errors="replace",
            line_buffering=True,
        )
        for descriptor in (1, 2)
    )


async def read_lifeline(parent: int, handle: Callable[[int], object]) -> None:
    """Passes on each byte of standard input, until the parent is gone."""
    import trio

    async with trio.lowlevel.FdStream(take_standard_input()) as lifeline:
        while is_parent(parent):  # whatever a protocol has started may hold the pipe open
            with trio.move_on_after(0.1):
                async for chunk in lifeline:
                    for byte in chunk:
                        handle(byte)
                return


def silence(stream: TextIO) -> None:
    """Sends a stream whose reader has gone to nowhere, so that flushing it at exit cannot fail."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def leave_secret(file: Path, text: str, replace: bool) -> None:
    """Writes a file whole, for its owner alone. Unless it is to `replace` one, the first stands."""
    import tempfile

    descriptor, draft = tempfile.mkstemp(dir=file.parent, suffix=".part")
    try:
        with os.fdopen(descriptor, "w") as stream:
            stream.write(text)
            stream.flush()
            os.fsync(descriptor)
        with suppress(FileExistsError):
            (os.replace if replace else os.link)(draft, file)
    finally:
        Path(draft).unlink(missing_ok=True)


def open_to_others(path: Path) -> bool:
    return bool(path.stat().st_mode & 0o077)


def give_way() -> None:
    """Has this process wait for the rig's when cores are short."""
    os.nice(5)
