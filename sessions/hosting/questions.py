"""Puts a manual device's questions to the person at the terminal.

The rig's process has no terminal, and the protocol's may block or die. So each question goes to the
command's process over a connection of its own, whose closing withdraws it.
"""

import select
import socket
import sys
import threading
import time
from collections.abc import Callable, Generator, Sized
from contextlib import contextmanager, suppress

from ..system import (
    Door,
    dial,
    in_background,
    is_terminal,
    socket_address,
    start_line,
    typed,
    write_to_terminal,
)

_TICK = 0.05
_LONGEST = 1000
"""Characters of an answer that are kept."""
_ANSWER, _NOBODY = "+", "-"
_turn = threading.Lock()

Ask = Callable[[str, Callable[[], None]], str]
"""Blocks until a question is answered. Its second argument raises once that is withdrawn."""


class _Unanswered(Exception):
    """Says why."""


async def ask_here(question: str, ask: Ask | None = None) -> str:
    """Asks at this process's own terminal, while its loop goes on."""
    import trio

    check = trio.from_thread.check_cancelled
    return _unpack(await trio.to_thread.run_sync(_put, question, check, ask))


async def ask_through(folder: str, question: str) -> str:
    """Asks at the terminal of the process that is `answering` in the folder."""
    import trio

    reply = b""
    with suppress(OSError, trio.BrokenResourceError):
        connection = trio.socket.from_stdlib_socket(dial(socket_address(folder, "questions")))
        async with trio.SocketStream(connection) as stream:
            await stream.send_all(f"{' '.join(question.split())}\n".encode())
            async for chunk in stream:
                reply += chunk
    return _unpack(reply.decode() or f"{_NOBODY}the command is gone")


@contextmanager
def answering(folder: str, signals: Sized, ask: Ask | None = None) -> Generator[None]:
    """Takes questions in the background. A signal gives up on those that are open."""

    def answer(connection: socket.socket) -> None:
        before = len(signals)

        def check() -> None:
            if select.select([connection], [], [], 0)[0]:
                raise _Unanswered("it was withdrawn")
            if len(signals) > before:
                time.sleep(4 * _TICK)  # the rig should hear of the signal first
                raise _Unanswered("the question was interrupted")

        with suppress(OSError), connection, connection.makefile(encoding="utf-8") as lines:
            if question := lines.readline().strip():
                connection.sendall(_put(question, check, ask).encode())

    def accept() -> None:
        with suppress(OSError):
            while True:
                if connection := door.accept():
                    threading.Thread(target=answer, args=[connection], daemon=True).start()

    with Door(socket_address(folder, "questions")) as door:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield
        finally:
            with suppress(OSError):
                door.socket.shutdown(socket.SHUT_RDWR)  # this or the closing ends the thread
    if _turn.acquire(timeout=10 * _TICK):  # so that a withdrawn question has ended its line
        _turn.release()


def _unpack(reply: str) -> str:
    from ...devices import DeviceError

    if reply[0] == _NOBODY:
        raise DeviceError(f"nobody can answer, because {reply[1:]}")
    return reply[1:]


def _put(question: str, check: Callable[[], None], ask: Ask | None = None) -> str:
    """Asks one question at a time, until `check` raises."""
    try:
        if not _turn.acquire(timeout=_TICK):
            show(f"\n(Next: {question})\n> ")  # it may be urgent
            while not _turn.acquire(timeout=_TICK):
                check()
        ending = ""
        try:
            if ask:
                return _ANSWER + ask(question, check)
            at_terminal, ending = _prompt(question), "(no answer taken)\n"
            line = _read_line(check)
            ending = "" if at_terminal else f"{line}\n"
            return _ANSWER + line
        finally:
            show(ending)
            _turn.release()
    except _Unanswered as why:
        return f"{_NOBODY}{why}"
    except EOFError:
        return f"{_NOBODY}no answer was typed"
    except OSError as error:
        why = f"standard input cannot be read ({error.strerror})"
        return f"{_NOBODY}{why}, as under nohup; run it in a terminal or tmux"


def _prompt(question: str) -> bool:
    """Says whether the answer will come from a terminal."""
    if at_terminal := is_terminal(0):
        if in_background():
            raise _Unanswered("the command runs in the background")
        start_line()  # what was typed before the question does not answer it
    # The question has a line to itself, where the last redrawing of the progress line cannot reach.
    styled = at_terminal or is_terminal(2)
    show(f"\r\x1b[K\x1b[1;33m{question}\x1b[0m\a\n> " if styled else f"{question}\n> ")
    return at_terminal


def _read_line(check: Callable[[], None]) -> str:
    """Takes single bytes, which leaves the rest for the next question or the protocol."""
    line = b""
    while not line.endswith(b"\n") and len(line) < _LONGEST:
        check()
        try:
            line = typed(line, _TICK)
        except EOFError:
            raise _Unanswered("standard input is at its end; run it in a terminal") from None
    return line.decode(errors="replace").strip()


def show(text: str) -> None:
    """Writes for the person, if there still is one."""
    with suppress(OSError, ValueError):
        if is_terminal(0) and not is_terminal(2):  # they would wait for a question that is in a log
            write_to_terminal(text)
        else:
            print(text, end="", file=sys.stderr, flush=True)
