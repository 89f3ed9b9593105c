"""A driver under test, what its family promises, and the trials that checks are made of."""

import functools
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

import trio
import trio.testing

from ..core.device import Device
from ..core.errors import StrettoError
from ..core.rack import Rack, open_rack, ungrouped
from ..core.units import magnitude
from .fake import FakeInstrument

Action = Callable[[], Awaitable[object]]


class Promise(NamedTuple):
    """What protocols rely on in a family."""

    units: dict[str, str] = {}  # noqa: RUF012 (a field's default)
    """Parameters that it must have, each with a unit of the right kind ("": any)."""
    start: str = ""
    stop: str = ""
    running: str = ""
    resting: tuple[str, ...] = ()


FAMILIES = {
    "laser": Promise({"power": "W"}, "on", "off", "on", ("off",)),
    "pump": Promise({"rate": "L/s", "delivered": "L"}, "start", "stop", "running", ("stopped",)),
    "shutter": Promise({}, "open", "shut", "open", ("shut",)),
    "camera": Promise({"frame_rate": "Hz"}, "start", "stop", "acquiring", ("idle", "finished")),
    "stage": Promise({"position": ""}, "", "stop", "moving", ("ready", "unhomed")),
    "valve": Promise({"port": ""}, resting=("ready",)),
    "temperature controller": Promise(
        {"setpoint": "K", "temperature": "K"}, resting=("regulating", "standby")
    ),
}


@dataclass(frozen=True)
class Subject:
    """A driver, and what the checks must know to exercise it."""

    make: Callable[..., Device]
    """Builds the device. It is given the fake instrument's port, if there is one."""
    instrument: Callable[[], FakeInstrument] | None = None
    _: KW_ONLY
    values: Mapping[str, tuple[str, str]] = field(default_factory=dict[str, tuple[str, str]])
    """Two good values for each setting that is to be tried."""
    dose: str = "2 uL"
    """What a pump is to dispense."""
    start: Callable[[Any], Awaitable[object]] | None = None
    """Sets going a device that is in no family."""
    harmless: bool = False
    """It is in no family, and nothing that it can be told to do needs a safe state."""
    active: Callable[[Any], bool] | None = None
    """Without a fake instrument: whether the device is really emitting, moving or open."""
    prepare: Callable[[Any], Awaitable[object]] | None = None
    """Is given the device once it is connected: to lend a camera its slots, for example."""
    virtual: bool = True
    """Runs on a mock clock. A driver that waits for threads or sockets needs the real one."""


Check = Callable[[Subject], None]


def check(steps: Callable[[Subject], Awaitable[None]]) -> Check:
    """Gives a check a loop of its own, so that any test runner can call it."""

    @functools.wraps(steps)
    def run(subject: Subject) -> None:
        clock = trio.testing.MockClock(autojump_threshold=0) if subject.virtual else None
        trio.run(steps, subject, clock=clock)

    return run


class Trial:
    """A connected device, with its instrument."""

    def __init__(self, subject: Subject, rack: Rack, fake: FakeInstrument | None) -> None:
        self.subject, self.rack, self.fake = subject, rack, fake
        self.device: Any = rack.devices["subject"]
        self.promise = FAMILIES.get(self.device.family, Promise())
        self.stoppable = bool(self.promise.stop or subject.start)
        self.prepared = False

    @property
    def active(self) -> bool:
        """As the instrument has it, wherever that can be known."""
        if self.fake:
            return self.fake.active
        if self.subject.active:
            return self.subject.active(self.device)
        return self.device.state.value in (self.promise.running, "dispensing")

    def snapshot(self) -> object:
        return self.fake and self.fake.snapshot()

    async def get_ready(self) -> None:
        if self.subject.prepare:
            await self.subject.prepare(self.device)
        if self.device.state.value == "unhomed":
            await self.device.home()
        for name, (first, _) in self.subject.values.items():
            await getattr(self.device, name).set(first)
        self.prepared = True

    def actions(self) -> Iterator[tuple[str, Action]]:
        """All that the family can be told to do, after `get_ready`."""
        device, subject = self.device, self.subject
        for name, (_, second) in subject.values.items():
            yield f"{name}.set", functools.partial(getattr(device, name).set, second)
        if subject.start:
            yield "start", functools.partial(subject.start, device)
        elif self.promise.start:
            yield self.promise.start, getattr(device, self.promise.start)
        if device.family == "pump":
            yield "dispense", functools.partial(device.dispense, subject.dose)
        elif device.family == "stage":
            yield "home", device.home
        elif device.family == "valve":
            yield "select", self._select_another

    async def _select_another(self) -> None:
        present = await self.device.port.get()
        other = next(name for name in self.device.ports if name != present)
        await self.device.select(other)
        assert await self.device.port.get() == other, "select returned before it had arrived"

    @asynccontextmanager
    async def running(self) -> AsyncGenerator[None]:
        """Sets it going. A stage moves on while the block runs, if its move is long enough."""
        actions = dict(self.actions())

        async def move() -> None:
            with suppress(StrettoError):
                await actions["position.set"]()

        with ungrouped():
            async with trio.open_nursery() as nursery:
                if self.device.family == "stage":
                    nursery.start_soon(move)
                else:
                    await actions["start" if self.subject.start else self.promise.start]()
                with trio.move_on_after(2):
                    while not self.active:  # noqa: ASYNC110 (an instrument gives no notice)
                        await trio.sleep(0.001)
                assert self.active, "it was started, but the instrument is not active"
                yield

    async def holds(self, name: str, value: str) -> None:
        setting = getattr(self.device, name)
        first, second = (magnitude(v, setting.unit) for v in self.subject.values[name])
        found = await setting.get()
        off = abs(found.magnitude - magnitude(value, setting.unit))
        allowed = min(0.01 * max(abs(first), abs(second)), abs(first - second) / 4)
        assert off <= allowed, f"{name} was set to {value}, and reads {found}"

    async def secure(self, when: str) -> None:
        """Applies the safe state, which must hold."""
        await self.rack.make_safe()
        assert not self.rack.unsafe, f"{when}, make_safe failed: {self.rack.unsafe['subject']}"
        self.rests(f"{when} and make_safe")

    def rests(self, when: str) -> None:
        assert not (self.stoppable and self.active), f"{when}, the instrument is still active"
        state, resting = self.device.state.value, self.promise.resting
        assert not resting or state in (*resting, "fault"), f"{when}, its state is {state!r}"


@asynccontextmanager
async def instrument(subject: Subject, pty: bool = False) -> AsyncGenerator[FakeInstrument | None]:
    async with AsyncExitStack() as stack:
        if fake := subject.instrument and subject.instrument():
            await stack.enter_async_context(fake.plugged(pty=pty))
        yield fake


@asynccontextmanager
async def connected(subject: Subject, fake: FakeInstrument | None) -> AsyncGenerator[Trial]:
    device = subject.make(fake.port) if fake else subject.make()
    async with open_rack({"subject": device}) as rack:
        try:
            yield Trial(subject, rack, fake)
        finally:
            if fake:
                fake.mend()


@asynccontextmanager
async def ready(subject: Subject, pty: bool = False) -> AsyncGenerator[Trial]:
    """A fresh instrument and device, homed and with the first of each pair of values set."""
    async with instrument(subject, pty) as fake, connected(subject, fake) as trial:
        await trial.get_ready()
        yield trial
