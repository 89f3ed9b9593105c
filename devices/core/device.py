"""A device: parameters, commands and streams, which together give its description."""

import functools
import inspect
import math
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Collection, Coroutine, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, ClassVar, Literal, TypeVar, cast

import msgspec

from .errors import StrettoError
from .events import Events, plain
from .gate import Call, Gate, Needs, Rules
from .parameters import Reading, Setting

Command = TypeVar("Command", bound=Callable[..., Coroutine[Any, Any, Any]])
Stream = TypeVar("Stream", bound=Callable[..., AbstractAsyncContextManager[AsyncIterable[Any]]])


class Member(msgspec.Struct, frozen=True):
    """A parameter, command or stream, as clients are told of it."""

    kind: Literal["reading", "setting", "command", "stream"]
    unit: str | None = None
    limits: tuple[float, float] | None = None
    help: str = ""
    stops: bool = False
    signature: str = ""
    """A command's or stream's arguments, as Python writes them."""
    needs: Needs = "watch"
    """To call or set it. Anybody may read."""
    step: float = 0.0


class Description(msgspec.Struct, frozen=True):
    """All that a proxy needs to know of a device."""

    family: str
    driver: str
    members: dict[str, Member]
    help: str = ""
    built_in: bool = False


class Device:
    """Something that a rig holds. A constructor does no I/O, and connecting changes nothing."""

    family: ClassVar[str] = "device"
    safe_order: ClassVar[int] = 2
    """Lasers (0) are made safe first, then whatever moves (1), then the rest."""
    by_hand: ClassVar[bool] = False
    """A person works it. Its calls have no deadline, and only they can make it safe."""
    built_in = False
    """Every session has it, whatever the rig file says."""
    identity = ""
    """The instrument's model and serial number, once it is connected."""
    guarded: ClassVar[bool] = True
    """False where all that it does ends with the rig's process, so that it needs no guardian."""
    states: ClassVar[Collection[str]] = ()
    """All but "fault", where they are known, so that a misspelt one can be refused."""
    resting: ClassVar[Collection[str]] = ("off", "shut", "stopped", "idle", "ready", "unhomed")
    """In any other state it counts as running, which an interlock would trip."""
    name: str
    gate: Gate
    events: Events

    def __init__(self, state: str = "ready") -> None:
        self.state = Reading[str](value=state)
        self.fault = ""
        self.stops = 0
        """Counts stops, so that a command which one has overtaken is not sent after it."""

    def link(self, devices: Mapping[str, "Device"]) -> None:
        """Finds the other devices that this one needs, before any is connected."""

    async def connect(self) -> None:
        """Opens the instrument and learns its state."""

    async def alarms(self) -> list[str]:
        """What the instrument complains of, each with its remedy. Asking changes nothing."""
        return []

    async def run(self) -> None:
        """Works in the background while connected. An exception puts the device at fault."""

    async def make_safe(self) -> None:
        """Reaches the safe state from any other. It bypasses the gate, and may be repeated."""

    async def close(self) -> None:
        """Lets go of the instrument, after `run` has been cancelled."""

    @classmethod
    def has_safe_state(cls) -> bool:
        return cls.make_safe is not Device.make_safe

    @classmethod
    def undos(cls) -> set[str]:
        """The commands that take another back."""
        return {method.rules.undo for _, method in cls._offers() if method.rules.undo}

    @classmethod
    @functools.cache
    def _offers(cls) -> list[tuple[str, Any]]:
        return inspect.getmembers(cls, lambda member: hasattr(member, "member_kind"))

    def enter(self, state: str) -> None:
        """Moves to a state. A fault lasts for the session."""
        if self.state.value != "fault":
            self.state.update(state)

    def fail(self, reason: str) -> None:
        """Puts the device at fault: from now on it can only be read and stopped."""
        if not self.fault:
            self.fault = reason
            self.state.update("fault")
            self.events.emit("fault", self.name, error=reason)

    def warn(self, message: str) -> None:
        """Tells the user, and the journal, of something that stops nothing."""
        self.events.emit("warning", self.name, message=message)

    def parameters(self) -> dict[str, Reading[Any]]:
        members = vars(self).items()
        return {n: cast(Reading[Any], m) for n, m in members if isinstance(m, Reading)}

    def describe(self) -> Description:
        members = {
            name: Member("setting", each.unit, each.limits, needs="lease", step=each.step)
            if isinstance(each, Setting)
            else Member("reading", each.unit)
            for name, each in self.parameters().items()
        }
        for name, method in self._offers():
            help, rules = inspect.getdoc(method) or "", method.rules
            members[name] = Member(
                method.member_kind, None, None, help, rules.stops, _takes(method), rules.needs
            )
        driver = f"{type(self).__module__}:{type(self).__qualname__}"
        return Description(self.family, driver, members, inspect.getdoc(self) or "", self.built_in)


@functools.cache
def _takes(method: Callable[..., Any]) -> str:
    _, *parameters = inspect.signature(method).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def command(
    *,
    states: Collection[str] | None = None,
    undo: str | None = None,
    stops: bool = False,
    timeout: float = 10.0,
    passive: bool = False,
    quiet: bool = False,
    needs: Needs = "lease",
) -> Callable[[Command], Command]:
    """Offers an async method to protocols, through the gate. `Rules` explains the arguments."""

    def offer(method: Command) -> Command:
        rules = Rules(states, undo, stops, timeout, passive, quiet, needs)
        admit = _admission(method, rules)

        @functools.wraps(method)
        async def gated(device: Device, /, *args: Any, **kwargs: Any) -> Any:
            call = await admit(device, args, kwargs)
            return await device.gate.drive(call, lambda: method(device, *args, **kwargs))

        vars(gated).update(member_kind="command", rules=rules)
        return cast(Command, gated)

    return offer


def stream(
    *,
    states: Collection[str] | None = None,
    passive: bool = False,
    quiet: bool = False,
    needs: Needs = "lease",
) -> Callable[[Stream], Stream]:
    """Offers an async context manager that yields an async iterable, for `async with`."""

    def offer(method: Stream) -> Stream:
        rules = Rules(states, timeout=math.inf, passive=passive, quiet=quiet, needs=needs)
        admit = _admission(method, rules)

        @functools.wraps(method)
        @asynccontextmanager
        async def gated(device: Device, /, *args: Any, **kwargs: Any) -> AsyncGenerator[Any]:
            await admit(device, args, kwargs)
            async with method(device, *args, **kwargs) as items:
                yield items

        vars(gated).update(member_kind="stream", rules=rules)
        return cast(Stream, gated)

    return offer


def _admission(
    method: Callable[..., Any], rules: Rules
) -> Callable[[Device, tuple[Any, ...], dict[str, Any]], Coroutine[Any, Any, Call]]:
    signature, name = inspect.signature(method), method.__name__
    takes_nothing = len(signature.parameters) == 1  # as a stop, for which a reaction may be waiting

    async def admit(device: Device, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        if takes_nothing and not (args or kwargs):
            return await device.gate.admit(
                "command", device, name, rules, {} if rules.quiet else {"arguments": {}}
            )
        try:
            _, *given = signature.bind(device, *args, **kwargs).arguments.items()
        except TypeError as error:
            takes = ", ".join(list(signature.parameters)[1:]) or "no arguments"
            problem = StrettoError(f"{error}; it takes {takes}")
            raise device.gate.refusal(device, name, problem) from None
        data = {} if rules.quiet else {"arguments": plain(dict(given))}
        return await device.gate.admit("command", device, name, rules, data)

    return admit
