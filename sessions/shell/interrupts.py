"""Brings Ctrl-C to the foreground command, whether that waits or blocks, and to nothing else."""

import queue
import threading
import time
from collections.abc import Generator
from contextlib import contextmanager
from types import FrameType

import trio

from .news import is_users
from .system import interrupt_main_thread

_BURST = 1.0
"""Seconds in which further presses are the same Ctrl-C, and leave the clean-up alone."""
_FRAGILE = ("trio", "greenback", "outcome", "stretto.sessions", "stretto.control")


class Interrupts:
    def __init__(self) -> None:
        self.pressed = False
        """During the present command, or else the last one."""
        self._scope: trio.CancelScope | None = None
        self._cancelled: trio.CancelScope | None = None
        self._token = trio.lowlevel.current_trio_token()
        self._delivered = -_BURST
        self._retries = queue.SimpleQueue[trio.CancelScope]()  # which a signal handler may use
        threading.Thread(target=self._retry, daemon=True).start()

    @contextmanager
    def command(self) -> Generator[trio.CancelScope]:
        self.pressed, self._delivered = False, -_BURST
        try:
            with trio.CancelScope() as self._scope:
                yield self._scope
        finally:
            self._scope = None

    def interrupt(self, frame: FrameType | None) -> None:
        """For a signal handler. Raises KeyboardInterrupt if the user's own code is running."""
        if not (scope := self._scope) or time.monotonic() - self._delivered < _BURST:
            return
        self.pressed = True
        self._token.run_sync_soon(self._cancel, scope)
        if _users_code_runs(frame):
            self._delivered = time.monotonic()
            raise KeyboardInterrupt
        # It may be in `print` now, and back in an endless loop before trio has another turn.
        self._retries.put(scope)

    def _cancel(self, scope: trio.CancelScope) -> None:
        if self._cancelled is not scope:
            self._cancelled, self._delivered = scope, time.monotonic()
            scope.cancel()

    def _retry(self) -> None:
        while scope := self._retries.get():
            time.sleep(0.002)
            if self._scope is scope and self._cancelled is not scope and self._retries.empty():
                interrupt_main_thread()


def _users_code_runs(frame: FrameType | None) -> bool:
    """Or a library that it has called. An exception must not strike the link or the loop."""
    while frame and not is_users(frame.f_code.co_filename):
        if str(frame.f_globals.get("__name__")).startswith(_FRAGILE):
            return False
        frame = frame.f_back
    return frame is not None
