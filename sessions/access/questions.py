"""Brings a question to whoever's call has raised it, or else to all who could answer."""

import math
from collections.abc import AsyncIterable, Awaitable, Callable, Generator
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple

import trio

from ...devices import DeviceError, StateError
from .party import Party

_Listener = trio.MemorySendChannel[dict[str, Any]]


class _Question(NamedTuple):
    text: str
    party: Party
    replies: trio.MemorySendChannel[str | None]

    def is_for(self, party: Party) -> bool:
        anybody = self.party.unattended or not self.party.job.parent
        return party.role == "control" and (anybody or party is self.party)

    def news(self, number: int, party: Party, closed: bool = False) -> dict[str, Any]:
        return {"number": number, "text": None if closed else self.text, "own": party is self.party}


class Questions:
    """Those of an unattended party, or of a session's owner, are for all who may control."""

    def __init__(self) -> None:
        self._listeners: dict[_Listener, Party] = {}
        self._open: dict[int, _Question] = {}
        self._numbers = count(1)

    @contextmanager
    def listening(self, party: Party) -> Generator[AsyncIterable[dict[str, Any]]]:
        send, receive = trio.open_memory_channel[dict[str, Any]](math.inf)
        self._listeners[send] = party
        for number, question in self._open.items():
            if question.is_for(party):
                send.send_nowait(question.news(number, party))
        try:
            yield receive
        finally:
            del self._listeners[send]

    def answer(self, party: Party, number: int, text: str | None) -> None:
        if not (question := self._open.get(number)) or not question.is_for(party):
            raise StateError(f"question {number} is not open")
        if text is not None or party is question.party:
            question.replies.send_nowait(text)

    async def ask(
        self, party: Party | None, text: str, at_rig: Callable[[str], Awaitable[str]]
    ) -> str:
        """What the rig asks by itself, as when it is made safe, only somebody there can answer."""
        if party is None or not (self._listeners or party.job.parent):
            return await at_rig(text)
        reply, replies = trio.open_memory_channel[str | None](math.inf)
        why = "nobody can answer at this client"

        async def ask_at_rig() -> None:
            nonlocal why
            try:
                reply.send_nowait(await at_rig(text))
            except DeviceError as error:
                why = str(error)
                if not (party.unattended or party in self._listeners.values()):
                    reply.send_nowait(None)

        number = next(self._numbers)
        self._open[number] = question = _Question(text, party, reply)
        self._tell(question, number)
        answer = None
        try:
            async with trio.open_nursery() as nursery:
                if party not in self._listeners.values():
                    nursery.start_soon(ask_at_rig)
                answer = await replies.receive()
                nursery.cancel_scope.cancel()
        finally:
            self._tell(self._open.pop(number), number, closed=True)
        if answer is None:
            raise DeviceError(why)
        return answer

    def _tell(self, question: _Question, number: int, closed: bool = False) -> None:
        for listener, party in self._listeners.items():
            if question.is_for(party):
                listener.send_nowait(question.news(number, party, closed))
