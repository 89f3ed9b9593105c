"""The checks that hold any device to its family."""

import math
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager, suppress

import trio

from ..core.device import Device
from ..core.errors import LimitError, StateError, StrettoError, UnitError
from ..core.events import Event
from ..core.parameters import Setting
from ..core.units import Quantity, magnitude
from .subject import FAMILIES, Action, Check, Subject, Trial, check, connected, instrument, ready

EVERY_AWAIT = 40
"""Past so many awaits a call is only polling, and is interrupted at ever wider steps."""


@check
async def has_its_familys_parameters_and_units(subject: Subject) -> None:
    async with instrument(subject) as fake, connected(subject, fake) as trial:
        device, parameters = trial.device, trial.device.parameters()
        for name, unit in trial.promise.units.items():
            assert name in parameters, f"a {device.family} needs the parameter {name!r}"
            if unit:
                magnitude(Quantity(1, parameters[name].unit or ""), unit)
            if name in ("power", "rate", "setpoint", "position"):
                assert subject.values, f"give two good values: values={{{name!r}: (..., ...)}}"
        assert device.identity or not fake, "connect must set `identity`"
        assert all(isinstance(alarm, str) and alarm for alarm in await device.alarms())
        trial.rests("newly connected")


@check
async def connecting_changes_nothing(subject: Subject) -> None:
    """Nor does reading. Without a fake instrument, only that nothing starts can be seen."""
    async with instrument(subject) as fake:
        before = fake and fake.snapshot()
        if fake:
            subject.make(fake.port)
            await trio.sleep(0.01)
            assert not fake.heard, "the constructor spoke to the instrument"
        async with connected(subject, fake) as trial:
            await trial.device.alarms()
            for parameter in trial.device.parameters().values():
                with suppress(
                    StateError
                ):  # one that this instrument lacks, or lacks as it is set up
                    await parameter.get()
            await _linger(subject)
            assert trial.snapshot() == before, f"{before} became {trial.snapshot()}"
            trial.rests("after connecting and reading")


@check
async def settings_hold_what_was_set(subject: Subject) -> None:
    async with ready(subject) as trial:
        for name, (first, second) in subject.values.items():
            for value in (second, first):
                await getattr(trial.device, name).set(value)
                await trial.holds(name, value)
        trial.rests("after settings alone")


@check
async def refuses_wrong_units_and_values_past_its_limits(subject: Subject) -> None:
    async with ready(subject) as trial:
        before = trial.snapshot()
        for name, setting in trial.device.parameters().items():
            if not isinstance(setting, Setting) or setting.unit is None:
                continue
            unit = setting.unit
            if name in subject.values:
                first, second = subject.values[name]
                setting.narrow(first, first)
                await _refused(
                    LimitError, f"{name} took {second}, past a rig's limit", setting, second
                )
            bad = ["1 mol*kg", Quantity(math.nan, unit), *([1.0] if unit not in ("", "%") else [])]
            for value in bad:
                await _refused(UnitError, f"{name} took {value!r}", setting, value)
            for limit, outwards in zip(setting.limits, (-1, 1), strict=True):
                if math.isfinite(limit):
                    value = Quantity(limit + outwards * (0.01 * abs(limit) or 0.01), unit)
                    await _refused(LimitError, f"{name} took {value}", setting, value)
        assert trial.snapshot() == before, "a value that was refused reached the instrument"
        for name, (first, _) in subject.values.items():
            await trial.holds(name, first)


@check
async def follows_its_familys_states(subject: Subject) -> None:
    async with ready(subject) as trial:
        device, promise = trial.device, trial.promise
        if promise.stop:
            for _ in range(2):
                await trial.get_ready()
                async with trial.running():
                    assert device.state.value == promise.running, device.state.value
                    await getattr(device, promise.stop)()
                trial.rests(f"after {promise.stop}")
        device.fail("a test")
        for name, action in trial.actions():
            await _refused(StateError, f"{name} was obeyed after a fault", action)
        if promise.stop:
            await getattr(device, promise.stop)()
        assert device.state.value == "fault", "a fault must last"
    for name, action in trial.actions():
        await _refused(StateError, f"{name} was obeyed after closing", action)


@check
async def has_a_safe_state(subject: Subject) -> None:
    async with ready(subject) as trial:
        device = trial.device
        if device.family not in FAMILIES and not subject.harmless:
            members = device.describe().members
            acts = [name for name, member in members.items() if member.kind != "reading"]
            assert not acts or device.make_safe.__func__ is not Device.make_safe, (
                f"it acts on the world ({', '.join(acts)}) and has no safe state: "
                "give it `make_safe`, or say `harmless=True`"
            )
        if trial.stoppable:
            async with trial.running(), trio.open_nursery() as nursery:
                for _ in range(2):  # as when an interlock and an emergency stop coincide
                    nursery.start_soon(trial.rack.make_safe)
            trial.rests("after make_safe")
        before = trial.snapshot()
        await trial.secure("at rest")
        await _linger(subject)
        trial.rests("some time after make_safe")
        if device.family in ("temperature controller", "valve"):
            assert trial.snapshot() == before, "its safe state is to go on as it is"
        if trial.promise.start:
            await getattr(device, trial.promise.start)()
    assert not (trial.stoppable and trial.active), "it was left active when the rig closed"


@check
async def can_be_cancelled_at_every_await(subject: Subject) -> None:
    async with ready(subject) as trial:
        for name, action in trial.actions():
            step, reached = 0, True
            while reached:
                with trio.CancelScope() as scope:
                    async with _at_await(trial, step, scope.cancel):
                        await action()
                reached, when = scope.cancel_called, f"after {name} was cancelled at await {step}"
                if name in ("dispense", "position.set", "home"):
                    trial.rests(when)
                step = await _recover(trial, when, step)


@check
async def a_stop_at_every_await_has_the_last_word(subject: Subject) -> None:
    async with ready(subject) as trial:
        for name, action in trial.actions() if trial.promise.stop else ():
            step, reached = 0, True
            while reached:
                reached = await _stopped_at(trial, step, action)
                when = f"after {name} was stopped at await {step}"
                if reached:
                    await _linger(subject, real=0)
                    trial.rests(when)
                step = await _recover(trial, when, step)


async def _stopped_at(trial: Trial, step: int, action: Action) -> bool:
    stop, reached = getattr(trial.device, trial.promise.stop), False

    def interrupt() -> None:
        nonlocal reached
        reached = True
        nursery.start_soon(stop)

    async with trio.open_nursery() as nursery, _at_await(trial, step, interrupt):
        with suppress(StateError):
            await action()
    return reached


async def _recover(trial: Trial, when: str, step: int) -> int:
    await trial.secure(when)
    assert not trial.device.fault, f"{when}, it is at fault: {trial.device.fault}"
    await trial.get_ready()
    for name, (first, _) in trial.subject.values.items():
        await trial.holds(name, first)
    return step + 1 if step < EVERY_AWAIT else 2 * step


@asynccontextmanager
async def _at_await(trial: Trial, step: int, act: Callable[[], None]) -> AsyncGenerator[None]:
    """Calls `act` when this task waits for the `step`th time since the gate let its call in."""
    task, left = trio.lowlevel.current_task(), math.inf

    def admitted(event: Event) -> None:
        nonlocal left
        if event.kind in ("set", "command") and left == math.inf:
            left = step

    class Counter(trio.abc.Instrument):
        def after_task_step(self, task: trio.lowlevel.Task, mine: object = task) -> None:
            nonlocal left
            if task is mine:
                if left == 0:
                    act()
                left -= 1

    trio.lowlevel.add_instrument(counter := Counter())
    try:
        with trial.rack.events.listening(admitted):
            yield
    finally:
        trio.lowlevel.remove_instrument(counter)


async def _refused(
    error: type[StrettoError],
    complaint: str,
    call: Setting | Action,
    *value: str | float | Quantity,
) -> None:
    with suppress(error):
        await (call.set(*value) if isinstance(call, Setting) else call())
        raise AssertionError(complaint)


async def _linger(subject: Subject, real: float = 0.02) -> None:
    """Gives background work, and anything that was left in a queue, the time to show."""
    await trio.sleep(3 if subject.virtual else real)


CONFORMANCE: list[Check] = [
    has_its_familys_parameters_and_units,
    connecting_changes_nothing,
    settings_hold_what_was_set,
    refuses_wrong_units_and_values_past_its_limits,
    follows_its_familys_states,
    has_a_safe_state,
    can_be_cancelled_at_every_await,
    a_stop_at_every_await_has_the_last_word,
]
