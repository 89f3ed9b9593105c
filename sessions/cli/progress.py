"""Live progress: one line that changes on a terminal, or a line now and then in a pipe."""

import builtins
import shutil
import sys
from collections.abc import Awaitable, Callable, Generator
from contextlib import contextmanager, suppress
from typing import Any, TextIO

import trio

from ...devices import StrettoError
from .exits import say

PIPED_INTERVAL = 2.0


class Progress:
    """Keeps a status line below whatever the protocol prints, and out of the way of its prompts."""

    def __init__(self) -> None:
        self._terminal = sys.stdout if sys.stdout.isatty() else None
        self._drawn = False
        self._line_start = True

    @contextmanager
    def showing(self) -> Generator[None]:
        """Comes before the protocol's file is loaded, where a logger may pick its stream."""
        before, ask = (sys.stdout, sys.stderr), builtins.input

        def ask_above(prompt: object = "", /) -> str:
            self.make_room("?")  # a prompt goes past sys.stdout, and may wait in a thread
            try:
                return ask(prompt)
            finally:
                self._line_start = True

        if self._terminal:
            sys.stdout, sys.stderr = (_Above(self, stream) for stream in before)
            builtins.input = ask_above
        try:
            yield
        finally:
            self.make_room("")
            (sys.stdout, sys.stderr), builtins.input = before, ask

    @trio.lowlevel.enable_ki_protection
    async def follow(self, status: Callable[[], Awaitable[str | None]]) -> None:
        start, last = trio.current_time(), ""
        with suppress(StrettoError, OSError):  # the run has ended, or the terminal is gone
            while True:
                await trio.sleep(0.1 if self._terminal else PIPED_INTERVAL)
                if (text := await status()) is None:
                    self._drawn = False  # a question has taken the line's place
                    continue
                line = f"{trio.current_time() - start:3.0f} s | {text}"
                if self._terminal and self._line_start:
                    line = line[: shutil.get_terminal_size().columns - 1]
                    self._terminal.write(f"\r\x1b[36m{line}\x1b[0m\x1b[K")
                    self._terminal.flush()
                    self._drawn = True
                elif not self._terminal and text != last:
                    say(line)
                    last = text

    def warn(self, message: str) -> None:
        say(f"Warning: {message}", sys.stderr)

    def make_room(self, text: str) -> None:
        """Takes the line away, before `text` is written."""
        if self._terminal and self._drawn:
            with suppress(OSError):
                self._terminal.write("\r\x1b[K")
                self._terminal.flush()
        self._drawn = False
        self._line_start = text.endswith("\n") if text else self._line_start


class _Above:
    """A stream whose text goes above the status line."""

    def __init__(self, progress: Progress, stream: TextIO) -> None:
        self._progress, self._stream = progress, stream

    def write(self, text: str) -> int:
        self._progress.make_room(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
