"""The devices of one rig: connected together, watched, and made safe in order."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Mapping
from contextlib import asynccontextmanager, contextmanager
from itertools import groupby

import trio

from .device import Device
from .errors import DeviceError, StrettoError, UnsafeError
from .gate import Caller, Gate, caller

CONNECT_TIMEOUT = 30.0
SAFE_TIMEOUT = 3.0
HAND_TIMEOUT = 60.0
"""How long a person has to confirm that a manual device is safe."""
HEAD_START = 0.1
"""How long the pumps wait for a laser that is slow to go off."""


class Rack:
    """Connected devices behind one gate. `open_rack` makes one."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self.devices: dict[str, Device] = {}
        self.gate = Gate()
        self.events = self.gate.events
        self.unsafe: dict[str, str] = {}
        """Why each device that may still be on could not be made safe at the latest try."""
        self.not_undone: dict[str, str] = {}
        """Why a command was not taken back, for each device that has no other safe state."""
        self._nursery = nursery

    async def add(self, devices: Mapping[str, Device]) -> None:
        """Connects devices, all at once, and starts their background work."""
        for name, device in devices.items():
            device.name, device.gate, device.events = name, self.gate, self.events
            _adopt_parameters(device)
        for device in devices.values():
            device.link({**self.devices, **devices})
        failures: list[str] = []

        async def connect(device: Device) -> None:
            if failure := await _attempt(device.connect, CONNECT_TIMEOUT):
                failures.append(f"{device.name}: {failure}")
            else:
                _adopt_parameters(device)
                self.devices[device.name] = device
                self._nursery.start_soon(_watch, device)

        async with trio.open_nursery() as nursery:
            for device in devices.values():
                nursery.start_soon(connect, device)
        for name in filter(self.devices.__contains__, devices):  # back in the order given
            self.devices[name] = self.devices.pop(name)
        if failures:
            raise DeviceError("\n".join(sorted(failures)))

    @trio.lowlevel.enable_ki_protection
    async def make_safe(self) -> None:
        """Shielded and bounded in time. A device that fails or hangs holds up no other."""

        @trio.lowlevel.enable_ki_protection
        async def secure(device: Device, done: trio.Event) -> None:
            device.stops += 1
            seconds = HAND_TIMEOUT if device.by_hand else SAFE_TIMEOUT
            if failure := await _attempt(device.make_safe, seconds):
                self.unsafe[device.name] = failure
                self.events.emit("unsafe", device.name, error=failure)
            else:
                self.unsafe.pop(device.name, None)
                self.events.emit("safe", device.name)
            done.set()

        ordered = sorted(self.devices.values(), key=lambda device: device.safe_order)
        with trio.CancelScope(shield=True):
            async with trio.open_nursery() as nursery:
                for _, group in groupby(ordered, key=lambda device: device.safe_order):
                    pending = {device: trio.Event() for device in group}
                    for device, done in pending.items():
                        nursery.start_soon(secure, device, done)
                    with trio.move_on_after(HEAD_START):
                        for done in pending.values():
                            await done.wait()

    def check_safe(self) -> None:
        if unsafe := self.not_undone | self.unsafe:
            raise UnsafeError(
                "\n".join(
                    f"{name.upper()} MAY STILL BE ON. It could not be made safe: {why}. "
                    "Switch it off by hand."
                    for name, why in unsafe.items()
                )
            )


@asynccontextmanager
async def open_rack(devices: Mapping[str, Device]) -> AsyncGenerator[Rack]:
    """Connects devices. However the block ends, they are made safe, or UnsafeError is raised."""
    with ungrouped():
        async with trio.open_nursery() as outer:
            rack = Rack(await outer.start(_keep_running))
            try:
                await rack.add(devices)
                yield rack
            finally:
                with trio.CancelScope(shield=True):
                    await rack.make_safe()
                    rack._nursery.cancel_scope.cancel()  # pyright: ignore[reportPrivateUsage]
                    with trio.move_on_after(SAFE_TIMEOUT):
                        while outer.child_tasks:  # noqa: ASYNC110 (a nursery gives no notice)
                            await trio.sleep(0.001)
                    for device in reversed(rack.devices.values()):
                        device.state.value = "closed"
                        if failure := await _attempt(device.close, SAFE_TIMEOUT):
                            rack.events.emit("failed", f"{device.name}.close", error=failure)
                rack.check_safe()


@contextmanager
def ungrouped() -> Generator[None]:
    """Lets a lone exception out of nurseries as itself, so that a plain `except` catches it."""
    try:
        yield
    except BaseExceptionGroup as group:
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:  # pyright: ignore[reportUnknownMemberType, reportUnknownArgumentType]
            error = error.exceptions[0]  # pyright: ignore[reportUnknownMemberType, reportUnknownVariableType]
        raise error from error.__cause__  # pyright: ignore[reportUnknownMemberType]


async def _keep_running(task_status: trio.TaskStatus[trio.Nursery]) -> None:
    # Background work, such as a pump's budget, outlasts a cancellation until all is safe.
    async with trio.open_nursery() as nursery:
        nursery.cancel_scope.shield = True
        task_status.started(nursery)
        await trio.sleep_forever()


def _adopt_parameters(device: Device) -> None:
    for name, parameter in device.parameters().items():
        parameter.device, parameter.name = device, name


async def _watch(device: Device) -> None:
    caller.set(Caller(device.name))
    if failure := await _attempt(device.run, float("inf")):
        device.fail(failure)
        await _attempt(device.make_safe, SAFE_TIMEOUT)


async def _attempt(step: Callable[[], Awaitable[None]], seconds: float) -> str:
    """Says what went wrong with a driver's step, if anything."""
    with trio.move_on_after(seconds):
        try:
            with ungrouped():
                await step()
        except Exception as error:
            return str(error) if isinstance(error, StrettoError) else repr(error)
        return ""
    return f"no answer within {seconds:g} s"
