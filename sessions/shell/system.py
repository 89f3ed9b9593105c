"""What the shell needs of the operating system (POSIX)."""

import signal
import termios
import threading
from contextlib import suppress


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
