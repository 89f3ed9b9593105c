"""All that a client and a rig can say to each other. `request` numbers a client's requests."""

from typing import Any, Literal

import msgspec

from ...control.protocols import Ending
from ...devices import Description


class Message(msgspec.Struct, array_like=True, tag=str.lower):
    """An array that starts with the message's name, in lower case."""


class Begin(Message):
    """A client's first message. One with a `name` gets a job of its own; others are the owner."""

    name: str | None
    protocol: dict[str, Any]
    role: Literal["watch", "control"] | None = None
    """With one, it is admitted as a party of its own, which obeys the lease."""
    credential: str = ""


class Request(Message):
    """Answered, in the end, by one Result or Failure."""

    request: int


class Work(Request):
    job: int | None
    """The number that Opened gave, or None for the client's own job."""
    deadline: float
    """On the rig's clock. Past it only a stop is begun, and what has begun has its own timeout."""


class Call(Work):
    device: str
    member: str
    verb: Literal["get", "set", "command"]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class OpenStream(Work):
    device: str
    member: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class OpenJob(Work):
    name: str
    keep: bool
    foreground: bool


class Status(Request):
    data: bool


class Steer(Message):
    """Of a request that is under way. A client says "heard" when it has taken in a Failure."""

    request: int
    wish: Literal["next", "pause", "close", "cancel", "heard"]


class Stop(Message):
    """Stops a job, by default the client's own."""

    ending: Ending
    job: int | None = None


class WindingUp(Message):
    """The client has taken in that its job is over, so it is not simply stuck."""


class Leave(Message):
    pass


class Welcome(Message):
    devices: dict[str, Description]
    clock: float
    patience: float = 15.0
    """Seconds after it is made within which a call must be begun."""
    missed: str = ""
    """For a client that has come back: what has happened meanwhile."""


class Reply(Message):
    request: int


class Item(Reply):
    """A stream's next value. `record` names the class of one that is a record."""

    record: str = ""
    value: Any = None


class Result(Item):
    pass


class Opened(Reply):
    job: int | None = None


class Exhausted(Reply):
    pass


class Raise(Reply):
    """An error in place of an item. `classes` names its class, and then that one's bases."""

    classes: list[str]
    message: str


class Failure(Raise):
    pass


class Halt(Message):
    """The client's job has been stopped."""

    ending: Ending


class Warn(Message):
    message: str


class Cut(Message):
    """From a client's own line: the server is out of reach until the next Welcome."""

    classes: list[str]
    message: str


ToRig = Begin | Call | OpenStream | OpenJob | Status | Steer | Stop | WindingUp | Leave
ToClient = Welcome | Item | Result | Opened | Exhausted | Raise | Failure | Halt | Warn | Cut
