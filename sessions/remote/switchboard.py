"""Lets all the local connections of one shell or protocol share one line to a server."""

from itertools import count
from time import monotonic

import trio

from ...devices import StrettoError
from ..link import Channel
from ..link import messages as m
from ..link.wire import decode_for_client, decode_for_rig, encode, from_error
from .line import Line

_LINGER = 400e-6
"""Seconds to wait for an answer, which is cheaper than a turn of the loop."""


class Switchboard:
    """Numbers the requests anew, and moves their deadlines to the server's clock."""

    line: Line

    def __init__(self) -> None:
        self.winding_up = False
        self.begin: m.Begin | None = None
        self.begun = trio.Event()
        self._standing: list[m.ToClient] = []
        """What a newcomer is told: the answer to Begin, and any news since that still holds."""
        self._channels: dict[Channel, dict[int, int]] = {}
        self._routes: dict[int, tuple[Channel, int]] = {}
        self._numbers = count(1)

    async def attend(self, channel: Channel) -> None:
        """Returns when that connection has left or died. Its requests are then cancelled."""
        numbers: dict[int, int] = {}
        try:
            while True:
                await channel.wait()
                for data in channel.receive():
                    if isinstance(message := decode_for_rig(data), m.Leave):
                        self.winding_up = True
                        return
                    self._pass_up(channel, numbers, message)
        except EOFError:
            pass
        finally:
            self._channels.pop(channel, None)
            for number in numbers.values():
                self._routes.pop(number, None)
                self.line.send(encode(m.Steer(number, "cancel")))

    async def listen(self) -> None:
        while True:
            await self.line.wait()
            self.pass_down()

    def pass_down(self, patience: float = 0) -> None:
        for data in self.line.receive(patience):
            message = decode_for_client(data)
            if not isinstance(message, m.Reply) or not message.request:
                self.tell_all(message)
            elif route := self._routes.get(number := message.request):
                channel, message.request = route
                if isinstance(message, m.Result | m.Failure):
                    del self._routes[number]
                if isinstance(message, m.Result):  # a Failure is yet to be "heard"
                    del self._channels[channel][message.request]
                channel.send(encode(message))

    def hang_up(self, error: StrettoError) -> None:
        """Ends the requests that the server has left unanswered."""
        while self._routes:
            _, (channel, request) = self._routes.popitem()
            channel.send(encode(m.Failure(request, *from_error(error))))

    def tell_all(self, message: m.ToClient) -> None:
        refusal = not self._standing and isinstance(message, m.Failure | m.Halt)
        if refusal and self.begin and self.begin.protocol:
            return  # the protocol ends with its connection, and the command says why
        if isinstance(message, m.Cut):
            self._routes.clear()
            for numbers in self._channels.values():
                numbers.clear()
        if not isinstance(message, m.Warn):
            self._standing = [*self._standing[: not isinstance(message, m.Welcome)], message]
        for channel in self._channels:
            channel.send(encode(message))

    def _pass_up(self, channel: Channel, numbers: dict[int, int], message: m.ToRig) -> None:
        match message:
            case m.Begin():
                self.begin, self._channels[channel] = self.begin or message, numbers
                self.begun.set()
                for news in self._standing:
                    channel.send(encode(news))
            case m.WindingUp():
                self.winding_up = True
            case m.Request(own):
                if isinstance(message, m.Work):
                    message.deadline += self.line.clock() - monotonic()
                message.request = numbers[own] = next(self._numbers)
                try:
                    self.line.send(encode(message))
                except StrettoError as error:
                    return channel.send(encode(m.Failure(own, *from_error(error))))
                self._routes[message.request] = channel, own
                self.pass_down(_LINGER)
            case m.Steer(own, wish) if own in numbers:
                number = numbers.pop(own) if wish == "heard" else numbers[own]
                self.line.send(encode(m.Steer(number, wish)))
            case m.Stop():
                self.line.send(encode(message))
            case _:
                pass
