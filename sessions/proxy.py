"""The `rig` that a protocol is given, built from the devices' descriptions."""

from collections.abc import (
    AsyncIterable,
    Awaitable,
    Callable,
    Coroutine,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

import trio

from ..control.protocols import Awaits, PendingStream
from ..devices import (
    Amount,
    Camera,
    Description,
    Laser,
    Member,
    Pump,
    Quantity,
    Receipt,
    Shutter,
    Stage,
    StrettoError,
    TemperatureController,
    Valve,
)
from .relay.link import DRIVER, FramesLink
from .spelling import suggest

if TYPE_CHECKING:
    from ..control.experiments import Counter, Tomograph
    from ..control.feedback import ExposureLoop
    from ..control.graphs import LiveGraph
    from ..control.protocols.conductor import Conductor
    from ..control.recording import Recorder
    from ..control.safety import Safety
    from .access import Access
    from .core.frames import Frames
    from .core.journal import Journal


class Link(Protocol):
    """The way to the devices: a job in this process, or a client of the rig's."""

    def call(
        self, device: str, member: str, verb: str, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Coroutine[Any, Any, Any]: ...

    def stream(
        self, device: str, member: str, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> AbstractAsyncContextManager[AsyncIterable[Any]]: ...

    def job(
        self, name: str, keep: bool, detached: bool, foreground: bool, /
    ) -> AbstractAsyncContextManager[object]: ...


class UnknownName(StrettoError, AttributeError):
    """The rig has no such device, or the device no such member."""


_ABOUT = {"name", "rig", "device", "description", "job"}


class Proxy:
    """Attributes that cannot be assigned, since `rig.laser.power = ...` would do nothing."""

    _path: str

    def __init__(self, path: str, members: Mapping[str, object]) -> None:
        vars(self).update(members, _path=path)

    def __getattr__(self, name: str) -> Any:
        raise UnknownName(f"{self._path} has no {name!r}. {suggest(name, self._names())}")

    def __setattr__(self, name: str, value: object) -> None:
        raise StrettoError(
            f"{self._path}.{name} cannot be assigned. For a setting, await its `.set(...)`."
        )

    def __repr__(self) -> str:
        return f"<{self._path}: {', '.join(self._names())}>"

    def _names(self) -> list[str]:
        return [name for name in dir(self) if not name.startswith("_") and name not in _ABOUT]


class _Parameter(Proxy):
    """Refuses to stand for its value, or `while rig.pump.state != "stopped"` would never end."""

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        setter = f", or `await {self._path}.set(...)`" * ("set" in vars(self))
        raise StrettoError(f"{self._path} is not a value: write `await {self._path}.get()`{setter}")

    __await__ = __call__ = __bool__ = __float__ = __format__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other if isinstance(other, Proxy) else self._refuse()


class Rig(Proxy):
    """A rig's devices by name: `rig.laser`, or `rig["laser 2"]`."""

    # The usual names, so that an editor can complete them.
    camera: Camera
    laser: Laser
    pump: Pump
    bath: TemperatureController
    stage: Stage
    shutter: Shutter
    valve: Valve
    safety: "Safety"
    exposure: "ExposureLoop"
    counter: "Counter"
    recorder: "Recorder"
    tomography: "Tomograph"
    image: "LiveGraph"
    protocol: "Conductor"
    journal: "Journal"
    access: "Access"
    frames: "Frames"

    _link: Link
    _devices: dict[str, Proxy]

    def __init__(self, descriptions: Mapping[str, Description], link: Link, awaits: Awaits) -> None:
        devices: dict[str, Proxy] = {}
        for name, description in descriptions.items():
            about = {"name": name, "rig": self, "description": description}
            devices[name] = device = Proxy(f"rig.{name}", about)
            way = FramesLink(link) if description.driver == DRIVER else link
            for key, member in description.members.items():
                about = {"name": f"{name}.{key}", "device": device, "rig": self}
                vars(device)[key] = _member(name, key, member, about, way, awaits)
        super().__init__("rig", {**devices, "_devices": devices, "_link": link})

    def __getitem__(self, name: str) -> Any:
        """A device, or a member such as "laser.power"."""
        device, dot, member = name.rpartition(".")
        return getattr(self[device], member) if dot and name not in self else getattr(self, name)

    def __contains__(self, name: object) -> bool:
        return name in self._devices

    def __iter__(self) -> Iterator[Any]:
        return iter(self._devices.values())

    def job(
        self, name: str, keep: bool = True, detached: bool = False, foreground: bool = False
    ) -> AbstractAsyncContextManager[object]:
        """For `async with`. If the block is cancelled or fails, what it has started is undone.

        Otherwise that is left to the enclosing job, unless `keep` is false. A `detached` job is
        not stopped with the enclosing one. Ctrl-C in a shell stops those in the `foreground`.
        """
        return self._link.job(name, keep, detached, foreground)


def _member(
    device: str, name: str, member: Member, about: dict[str, Any], link: Link, awaits: Awaits
) -> object:
    path = f"rig.{device}.{name}"
    get_path, set_path = f"{path}.get", f"{path}.set"

    def get() -> Awaitable[Any]:
        return awaits.call(get_path, link.call, device, name, "get", (), {})

    def set(amount: Amount) -> Awaitable[Receipt]:
        return awaits.call(set_path, link.call, device, name, "set", (amount,), {})

    async def stop(*call: Any) -> Any:
        with trio.CancelScope(shield=True):  # so that it works in the `finally` of a cancelled task
            return await link.call(*call)

    def command(*args: Any, **kwargs: Any) -> Awaitable[Any]:
        return awaits.call(
            path, stop if member.stops else link.call, device, name, "command", args, kwargs
        )

    def stream(*args: Any, **kwargs: Any) -> PendingStream:
        return awaits.stream(path, link.stream, device, name, args, kwargs)

    def label(function: Callable[..., Any]) -> Callable[..., Any]:
        vars(function).update(about, verb=function.__name__)
        return function

    if member.kind in ("reading", "setting"):
        parts: dict[str, Any] = {"get": label(get), "unit": member.unit}
        if member.kind == "setting":
            limits = tuple(Quantity(limit, member.unit or "") for limit in member.limits or ())
            parts |= {"set": label(set), "limits": limits, "step": member.step}
        return _Parameter(path, about | parts)
    method = label(command if member.kind == "command" else stream)
    method.__name__, method.__qualname__, method.__doc__ = name, path, member.help
    return method
