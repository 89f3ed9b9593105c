"""Takes the questions that a server has for this client, and sends back the answers."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio

from ...devices import DeviceError, StrettoError, ungrouped
from ..link import Client


async def answer_questions(
    client: Client, ask: Callable[[str], Awaitable[str]], others: bool = False
) -> None:
    """Goes on through a loss of the connection, until it is cancelled.

    The questions of `others`, such as the queue, are not for a script, whose input is no answer.
    """

    async def put(number: int, text: str, scope: trio.CancelScope) -> None:
        with scope, suppress(StrettoError):
            answer = None
            with suppress(DeviceError):
                answer = await ask(text)
            await client.call("access", "answer", "command", (number, answer), {})

    while True:
        scopes: dict[int, trio.CancelScope] = {}
        with suppress(StrettoError), ungrouped():
            async with (
                client.stream("access", "questions", (), {}) as questions,
                trio.open_nursery() as nursery,
            ):
                async for question in questions:
                    if not (others or question["own"]):
                        continue
                    if (text := question["text"]) is None:
                        scopes.pop(question["number"]).cancel()
                    else:
                        scope = scopes[question["number"]] = trio.CancelScope()
                        nursery.start_soon(put, question["number"], text, scope)
        await trio.sleep(0.2)
