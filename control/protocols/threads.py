"""Runs a plain function in a thread, and its device calls on the loop for as long as it is wanted.

A thread cannot be stopped, only left behind. Trio would then still carry out what it asks for.
"""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

import trio

_CANCELLED = object()


class _Calls:
    def __init__(self) -> None:
        self.wanted = True
        self.scopes: set[trio.CancelScope] = set()


_calls = ContextVar[_Calls | None]("calls", default=None)


async def in_thread(function: Callable[..., Any], *args: Any) -> Any:
    """If this is cancelled, so is the function's present call, and each later one but a stop."""
    token, own_thread = _calls.set(calls := _Calls()), trio.CapacityLimiter(1)
    try:
        return await trio.to_thread.run_sync(
            function, *args, abandon_on_cancel=True, limiter=own_thread
        )
    finally:
        _calls.reset(token)
        calls.wanted = False
        for scope in calls.scopes:
            scope.cancel()


def from_thread(start: Callable[..., Awaitable[Any]], *args: Any) -> Any:
    """Waits for `start(*args)`."""
    if (calls := _calls.get()) is None:
        trio.from_thread.check_cancelled()
        return trio.from_thread.run(start, *args)

    async def while_wanted() -> Any:
        with trio.CancelScope() as scope:
            calls.scopes.add(scope)
            if not calls.wanted:
                scope.cancel()
            try:
                return await start(*args)
            finally:
                calls.scopes.remove(scope)
        return _CANCELLED

    if (result := trio.from_thread.run(while_wanted)) is _CANCELLED:
        trio.from_thread.check_cancelled()
    return result
