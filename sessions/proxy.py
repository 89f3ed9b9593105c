"""The `rig` that a protocol is given, built from the devices' descriptions."""

from collections.abc import AsyncIterable, Awaitable, Mapping, Sequence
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
from .spelling import suggest

if TYPE_CHECKING:
    from ..control.experiments import Counter
    from ..control.feedback import ExposureLoop
    from ..control.safety import Safety


class Link(Protocol):
    """The way to the devices: a job in this process, or a client of the rig's."""

    async def call(
        self, device: str, member: str, verb: str, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any: ...

    def stream(
        self, device: str, member: str, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> AbstractAsyncContextManager[AsyncIterable[Any]]: ...


class UnknownName(StrettoError, AttributeError):
    """The rig has no such device, or the device no such member."""


class _Fixed:
    """Attributes that cannot be assigned, since `rig.laser.power = ...` would do nothing."""

    _path: str

    def __init__(self, path: str, members: Mapping[str, object]) -> None:
        vars(self).update(members, _path=path)

    def __getattr__(self, name: str) -> Any:
        names = [name for name in dir(self) if not name.startswith("_")]
        raise UnknownName(f"{self._path} has no {name!r}. {suggest(name, names)}")

    def __setattr__(self, name: str, value: object) -> None:
        raise StrettoError(
            f"{self._path}.{name} cannot be assigned. For a setting, await its `.set(...)`."
        )

    def __repr__(self) -> str:
        return f"<{self._path}: {', '.join(n for n in dir(self) if not n.startswith('_'))}>"


class _Parameter(_Fixed):
    """Refuses to stand for its value, or `while rig.pump.state != "stopped"` would never end."""

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        setter = f", or `await {self._path}.set(...)`" * ("set" in vars(self))
        raise StrettoError(f"{self._path} is not a value: write `await {self._path}.get()`{setter}")

    __await__ = __call__ = __bool__ = __float__ = __format__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other if isinstance(other, _Fixed) else self._refuse()


class Rig(_Fixed):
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

    def __init__(self, descriptions: Mapping[str, Description], link: Link, awaits: Awaits) -> None:
        devices: dict[str, _Fixed] = {}
        for device, description in descriptions.items():
            members = {
                name: _member(device, name, member, link, awaits)
                for name, member in description.members.items()
            }
            devices[device] = _Fixed(f"rig.{device}", members)
        super().__init__("rig", devices)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)


def _member(device: str, name: str, member: Member, link: Link, awaits: Awaits) -> object:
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

    if member.kind == "reading":
        return _Parameter(path, {"get": get, "unit": member.unit})
    if member.kind == "setting":
        limits = tuple(Quantity(limit, member.unit or "") for limit in member.limits or ())
        return _Parameter(path, {"get": get, "set": set, "unit": member.unit, "limits": limits})
    method = command if member.kind == "command" else stream
    method.__name__, method.__qualname__, method.__doc__ = name, path, member.help
    return method
