"""Waits for what was typed without `await`, wherever it stands: also in a `def` or a lambda.

Whether a call needs it is known only from what it returns. So the functions here look at values,
and wait through greenback, which lets plain code suspend the task that it runs in.
"""

import functools
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterable
from contextlib import AbstractContextManager, contextmanager
from enum import IntFlag
from typing import Any, ParamSpec, TypeVar

import greenback
import trio

from ...control.protocols import PendingCall, from_thread
from ...devices import StrettoError

P = ParamSpec("P")
T = TypeVar("T")


class Need(IntFlag):
    """What a value asks of the code around it."""

    NOTHING = 1
    AWAIT = 2
    ENTER = 4
    """`async with`"""
    ITERATE = 8
    """`async for`"""
    HOLD = 16
    """A reaction: a block that is of use with nothing in it."""


@functools.lru_cache(maxsize=512)
def need_of(kind: type) -> Need:
    # Other libraries' futures are for asyncio, and a parameter has both methods only to refuse.
    ours = str(kind.__module__).startswith("stretto.") and "__call__" not in dir(kind)
    waits = hasattr(kind, "__await__") and (ours or hasattr(kind, "send"))
    need = Need(0)
    if hasattr(kind, "__aenter__") and not hasattr(kind, "__enter__"):
        need |= Need.ENTER | (Need.HOLD if ours and hasattr(kind, "wait") else 0)
    elif waits:
        need |= Need.AWAIT
    if hasattr(kind, "__aiter__") and not hasattr(kind, "__iter__"):
        need |= Need.ITERATE
    return need or Need.NOTHING


def awaited(value: Any) -> Any:
    """The result of a call: awaited if it needs that, and otherwise as it is."""
    if Need.AWAIT not in need_of(value.__class__):
        return value
    if trio.lowlevel.in_trio_task():
        return greenback.await_(value)
    return from_thread(_result_of, value)


async def _result_of(value: Awaitable[T]) -> T:
    return await value


async def later(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A call that is made only when this is awaited, be the function plain or async."""
    value = function(*args, **kwargs)
    if isinstance(value, functools.partial):
        return await later(value)  # pyright: ignore[reportUnknownArgumentType]
    return await value if Need.AWAIT in need_of(value.__class__) else value


def uncalled(value: Any, source: str) -> Any:
    """For what a reaction is to do later, and so must not be done now."""
    if Need.AWAIT not in need_of(value.__class__):
        return value
    unsent: Any = value.claim() if isinstance(value, PendingCall) else value
    unsent.close()
    raise StrettoError(f"a reaction takes a function, not its call. Write `lambda _: {source}`")


def entered(value: Any) -> AbstractContextManager[Any]:
    """For a `with`, be the context manager plain or async."""
    return greenback.async_context(value) if Need.ENTER in need_of(value.__class__) else value


@contextmanager
def opened(value: Any) -> Generator[Iterable[Any]]:
    """Gives what a `for` can loop over. A device's stream is open while the block lasts."""
    need = need_of(value.__class__)
    if Need.ITERATE in need:
        yield greenback.async_iter(value)
    elif Need.ENTER in need:
        with entered(value) as items:
            yield greenback.async_iter(items)
    else:
        yield value


def iterated(value: Any) -> Iterable[Any]:
    """For a comprehension, which has no block that could close a stream, and so reads it all."""
    with opened(value) as items:
        return list(items) if need_of(value.__class__) == Need.ENTER else items


def awaiting_anywhere(
    function: Callable[P, Awaitable[T]],
) -> Callable[P, Coroutine[Any, Any, T]]:
    """Lets an async function, and every task that it starts, use the functions above."""

    @functools.wraps(function)
    async def with_portals(*args: P.args, **kwargs: P.kwargs) -> T:
        return await greenback.with_portal_run_tree(function, *args, **kwargs)

    return with_portals
