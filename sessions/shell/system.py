"""What the shell needs of the operating system (POSIX)."""

import signal
import termios
import threading
from collections.abc import Callable
from contextlib import suppress
from types import FrameType


def signal_on_ctrl_c(descriptor: int, wanted: bool) -> None:
    """A key is read only by Python. A signal also reaches the rig while code holds the GIL."""
    with suppress(termios.error):
        mode = termios.tcgetattr(descriptor)
        flags = termios.ISIG | termios.NOFLSH
        mode[3] = mode[3] | flags if wanted else mode[3] & ~flags
        mode[6][termios.VSUSP] = b"\0"  # Ctrl-Z stays a key
        termios.tcsetattr(descriptor, termios.TCSANOW, mode)


def interrupt_main_thread() -> None:
    """As Ctrl-C does, so that it also ends a `time.sleep`."""
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


def repeat_in_main_thread(seconds: float, handle: Callable[[FrameType | None], object]) -> None:
    """Until it is called with 0. The kernel keeps the time, so this needs no turn at the GIL."""
    signal.signal(signal.SIGALRM, lambda _, frame: handle(frame))
    signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
