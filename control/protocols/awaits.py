"""Catches a device call that lacks its `await`, before the protocol can act on the mistake."""

import inspect
import re
import sys
import warnings
from collections.abc import Awaitable, Callable, Coroutine, Generator
from contextlib import AbstractAsyncContextManager, ExitStack, contextmanager, suppress
from dis import opmap
from types import FrameType
from typing import Any

import trio

from ...devices import StrettoError
from .threads import from_thread

_NEVER_AWAITED = r"""coroutine '(?:.*\.)?(.+)' was never awaited\n.*\n  File "(.+)", line (\d+)"""
_CACHE, _AWAIT = opmap["CACHE"], opmap["GET_AWAITABLE"]
_ASYNC = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class MissingAwait(StrettoError):
    """A call was made but never awaited, so it did nothing."""


class Awaits(trio.abc.Instrument):
    """Keeps the calls that were made and not yet awaited.

    One is missed when it is dropped, or is still waiting at the next call, at the task's next
    pause, or at the end. Python's own warning comes too late for a result kept in a variable.
    """

    def __init__(self, on_missed: Callable[[MissingAwait], object]) -> None:
        self.missed: MissingAwait | None = None
        self.waiting: dict[int, tuple[str, int, str]] = {}
        self._on_missed = on_missed

    @contextmanager
    def watching(self) -> Generator[None]:
        """Raises MissingAwait if a call was missed, in place of any error that followed from it."""
        trio.lowlevel.add_instrument(self)
        try:
            yield
        finally:
            trio.lowlevel.remove_instrument(self)
            self.check()

    @contextmanager
    def watching_coroutines(self) -> Generator[None]:
        """Also notices a dropped `trio.sleep(60)`, or `rinse(rig)` with all the calls in it.

        It takes over Python's warnings, so it is for a process that runs nothing but the protocol.
        """
        show = warnings.showwarning

        def hear(message: Warning | str, *rest: Any) -> None:
            if dropped := re.match(_NEVER_AWAITED, str(message)):
                self.waiting[0] = dropped[2], int(dropped[3]), _needs("await", dropped[1])
                self.notice()
            else:
                show(message, *rest)

        sys.set_coroutine_origin_tracking_depth(1)  # or the line would be where it was dropped
        with warnings.catch_warnings(), ExitStack() as stack:
            stack.callback(sys.set_coroutine_origin_tracking_depth, 0)
            warnings.filterwarnings("always", _NEVER_AWAITED, RuntimeWarning)
            warnings.showwarning = hear
            yield

    def after_task_step(self, task: trio.lowlevel.Task) -> None:
        if self.waiting:
            self.notice()

    def notice(self) -> None:
        if self.waiting and not self.missed:
            file, line, call = next(iter(self.waiting.values()))
            self.missed = MissingAwait(f"{file}, line {line}: {call}, so it did nothing.")
            self._on_missed(self.missed)
        self.waiting.clear()

    def check(self) -> None:
        if self.waiting:
            self.notice()
        if self.missed:
            raise self.missed from None

    def call(self, name: str, start: Callable[..., Coroutine[Any, Any, Any]], *args: Any) -> Any:
        """Returns an awaitable for `start(*args)`. The protocol's line is two frames up."""
        frame = sys._getframe(2)  # pyright: ignore[reportPrivateUsage]
        if _is_awaited_at_once(frame):
            if self.waiting or self.missed:
                self.check()
            return start(*args)
        if not frame.f_code.co_flags & _ASYNC:
            if not trio.lowlevel.in_trio_run():  # a plain function, in one of trio's threads
                return _from_thread(name, start, args)
            if _starts_a_task(frame):
                self.check()
                return start(*args)
        return PendingCall(self, frame, _needs("await", name), start, args)

    def stream(
        self, name: str, start: Callable[..., AbstractAsyncContextManager[Any]], *args: Any
    ) -> "PendingStream":
        frame = sys._getframe(2)  # pyright: ignore[reportPrivateUsage]
        while frame.f_back and _is_building_block(frame):
            name, frame = frame.f_code.co_name, frame.f_back
        return PendingStream(self, frame, _needs("async with", name), start, args)


def _needs(keyword: str, name: str) -> str:
    return f"`{name}(...)` needs `{keyword}` in front"


def _is_awaited_at_once(frame: FrameType) -> bool:
    """Whether the frame's next instruction is an `await`, so that there is nothing to keep."""
    code, at = frame.f_code.co_code, frame.f_lasti + 2
    while code[at] == _CACHE:
        at += 2
    return code[at] == _AWAIT


def _is_building_block(frame: FrameType) -> bool:
    ours = frame.f_globals.get("__name__", "").startswith("stretto.control.")
    return ours and not frame.f_code.co_flags & _ASYNC


def _from_thread(name: str, start: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    try:
        with suppress(trio.Cancelled):  # a stop must still get through
            trio.from_thread.check_cancelled()
    except RuntimeError:
        raise StrettoError(
            f"`{name}(...)` cannot be called from this thread; use `trio.to_thread.run_sync`"
        ) from None
    return from_thread(start, *args)


def _starts_a_task(frame: FrameType | None) -> bool:
    """Whether trio asked for the call, as in `nursery.start_soon(rig.pump.dispense, "1 mL")`."""
    while frame and not frame.f_code.co_flags & _ASYNC:
        if frame.f_globals.get("__name__", "").startswith("trio."):
            return True
        frame = frame.f_back
    return False


class _Pending:
    __slots__ = ("_args", "_awaits", "_start")

    def __init__(
        self,
        awaits: Awaits,
        frame: FrameType,
        advice: str,
        start: Callable[..., Any],
        args: tuple[Any, ...],
    ) -> None:
        self._awaits, self._start, self._args = awaits, start, args
        awaits.waiting[id(self)] = frame.f_code.co_filename, frame.f_lineno, advice

    def __del__(self) -> None:
        if id(self) in self._awaits.waiting:
            self._awaits.notice()

    def _begin(self) -> Any:
        first = self._awaits.waiting.pop(id(self), None)
        self._awaits.check()
        if first is None:
            raise RuntimeError("a device call can be awaited only once")
        return self._start(*self._args)


class PendingCall(_Pending):
    """A call that is sent when it is awaited."""

    __slots__ = ()

    def __await__(self) -> Generator[Any, Any, Any]:
        return self._begin().__await__()

    def claim(self) -> Awaitable[Any]:
        """For whoever will await it later, so that meanwhile it does not count as missed."""

        async def later(place: tuple[str, int, str]) -> Any:
            self._awaits.waiting[id(self)] = place
            return await self

        if (place := self._awaits.waiting.pop(id(self), None)) is None:
            self._awaits.check()
            raise RuntimeError("a device call can be awaited only once")
        return later(place)


class PendingStream(_Pending):
    """A stream that is opened by `async with`."""

    __slots__ = ("_context",)

    async def __aenter__(self) -> Any:
        self._context = self._begin()
        return await self._context.__aenter__()

    async def __aexit__(self, *error: Any) -> bool | None:
        self._awaits.notice()
        return await self._context.__aexit__(*error)
