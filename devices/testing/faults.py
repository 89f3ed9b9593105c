"""The checks that hold a serial driver to the truth on a bad line. They need a fake instrument."""

from contextlib import suppress
from dataclasses import replace

import trio

from ..core.errors import DeviceError, StateError, UnsafeError
from .fake import FakeInstrument, Fault
from .subject import Action, Check, Subject, Trial, check, connected, instrument, ready

FIRST_REQUESTS = 14
"""A fault is put at each of so many requests of a call. What follows them is polling."""


def works_in_bytes_over_a_pty(subject: Subject) -> None:
    @check
    async def steps(subject: Subject) -> None:
        async with instrument(subject, pty=True) as fake, connected(subject, fake) as trial:
            _fake(trial).fault("split")
            await _ask(trial)
            await trial.secure("over a pty")

    steps(replace(subject, virtual=False))


def _survives(kind: Fault) -> Check:
    async def steps(subject: Subject) -> None:
        """A call may fail, but none may lie or start anything twice, and the line must recover."""
        async with ready(subject) as trial:
            names = [name for name, _ in trial.actions()]
        for name in names:
            requests, starts = await _attempt(subject, name, None, 0)
            for position in range(min(requests, FIRST_REQUESTS)):
                _, started = await _attempt(subject, name, kind, position)
                assert started <= starts, f"{name} started it again after a reply that was {kind}"

    steps.__name__ = f"survives_{kind}_{'requests' if kind == 'ignored' else 'replies'}"
    return check(steps)


async def _attempt(subject: Subject, name: str, kind: Fault | None, at: int) -> tuple[int, int]:
    """Makes a call and a stop with one fault. Says how many requests and starts there were."""
    async with ready(subject) as trial:
        fake, setting = _fake(trial), name.removesuffix(".set")
        heard, starts = len(fake.heard), fake.starts
        when = f"after {name}, with its request {at} {kind}"
        if kind:
            fake.fault(kind, after=at)
        with suppress(*(() if kind in (None, "split") else (DeviceError,))):
            await dict(trial.actions())[name]()
            if name in ("start", trial.promise.start):
                assert fake.active, f"{when}, it claims to have started, and has not"
            if setting in subject.values:
                await trial.holds(setting, subject.values[setting][1])
            if trial.stoppable:
                await trial.device.make_safe()
                trial.rests(when)
        counts = len(fake.heard) - heard, fake.starts - starts
        fake.mend()
        await trial.secure(when)
        if not trial.device.fault:
            await trial.get_ready()
            await _ask(trial)
    return counts


@check
async def concurrent_queries_each_get_their_own_reply(subject: Subject) -> None:
    async with ready(subject) as trial, trio.open_nursery() as nursery:
        # In batches, so that an instrument that needs pauses does not run into the gate's deadline.
        limiter = trio.CapacityLimiter(20)

        async def ask() -> None:
            async with limiter:
                await _ask(trial)

        for _ in range(100):
            nursery.start_soon(ask)


@check
async def a_stop_goes_ahead_of_queued_queries(subject: Subject) -> None:
    async with ready(subject) as trial:
        if not trial.stoppable:
            return
        fake, asked = _fake(trial), trial.device.alarms
        for parameter in trial.device.parameters().values():
            heard = len(fake.heard)
            with suppress(StateError):
                await parameter.get()
            if len(fake.heard) > heard:
                asked = parameter.get
        async with trial.running(), trio.open_nursery() as nursery:
            fake.delay += 0.005
            for _ in range(20):
                nursery.start_soon(asked)
            await trio.sleep(0.001)
            waiting = len(nursery.child_tasks)
            await trial.device.make_safe()
            assert nursery.child_tasks or not waiting, (
                "make_safe waited for its turn; use `line.stopping()`"
            )


@check
async def a_stop_that_is_not_confirmed_is_an_error(subject: Subject) -> None:
    async with ready(subject) as trial:
        if trial.stoppable:
            async with trial.running():
                _fake(trial).fault("ignored", times=1000)
                await trial.rack.make_safe()
                assert trial.rack.unsafe, "make_safe returned, though the instrument was deaf"
            _fake(trial).mend()
            await trial.secure("once it listened again")


@check
async def reconnects_and_restarts_nothing(subject: Subject) -> None:
    async with ready(subject) as trial:
        fake, (name, action) = _fake(trial), next(trial.actions(), ("get", _asking(trial)))
        fake.unplug()
        with suppress(DeviceError):
            await action()
            raise AssertionError(f"{name} succeeded with the cable out")
        before, starts = trial.snapshot(), fake.starts
        fake.plug()
        await _ask(trial)
        await trio.sleep(3 * subject.virtual)
        assert (trial.snapshot(), fake.starts) == (before, starts), "reconnecting changed it"
        await trial.secure("after reconnecting")


@check
async def refuses_another_instrument_on_its_port(subject: Subject) -> None:
    async with ready(subject) as trial:
        fake, before = _fake(trial), trial.snapshot()
        if (serial := fake.serial) not in trial.device.identity:
            return  # it tells no serial number
        fake.unplug()
        fake.serial = serial[:-1] + ("7" if serial[-1] == "8" else "8")
        fake.plug()
        try:
            for name, action in trial.actions():
                with suppress(DeviceError, StateError):
                    await action()
                    raise AssertionError(f"{name} was sent to another instrument")
            assert trial.snapshot() == before, "another instrument was changed"
        finally:
            fake.serial = serial


@check
async def a_fresh_connection_finds_it_running_and_stops_it(subject: Subject) -> None:
    """As the guardian must, after the rig's process has died."""
    async with instrument(subject) as fake:
        assert fake, "this check needs a fake instrument"
        with suppress(UnsafeError):
            async with connected(subject, fake) as trial:
                if not trial.stoppable:
                    return
                await trial.get_ready()
                async with trial.running():
                    fake.unplug()
        fake.plug()
        async with connected(subject, fake) as trial:
            if trial.promise.start:
                assert fake.active, "connecting stopped it"
                state = trial.device.state.value
                assert state not in trial.promise.resting, f"it runs, but its state is {state!r}"
            await trial.secure("on a fresh connection")


@check
async def half_a_command_is_cleared_and_not_carried_out(subject: Subject) -> None:
    async with instrument(subject) as fake:
        assert fake, "this check needs a fake instrument"
        answer, acting = fake.answer, dict[str, None]()

        def notice(request: str) -> str | None:
            before = fake.snapshot(), fake.active
            reply = answer(request)
            if (fake.snapshot(), fake.active) != before:
                acting[request] = None
            return reply

        fake.answer = notice
        async with connected(subject, fake) as trial:
            await trial.get_ready()
            for _, action in trial.actions():
                await action()
                await trial.rack.make_safe()
        for request in list(acting):
            whole = request[:-1] if fake.split(request.encode("latin-1")) else request
            for half in (whole, whole[: len(whole) // 2]):
                before, starts = fake.snapshot(), fake.starts
                fake.hear(half)
                async with connected(subject, fake) as trial:
                    after = fake.snapshot(), fake.starts
                    assert after == (before, starts), f"{half!r} was carried out on connecting"
                    await trial.secure(f"after half a command, {half!r}")


def _fake(trial: Trial) -> FakeInstrument:
    assert trial.fake, "this check needs a fake instrument"
    return trial.fake


def _asking(trial: Trial) -> Action:
    return lambda: _ask(trial)


async def _ask(trial: Trial) -> None:
    """Reads all that can be read. A setting must hold what this trial last set it to."""
    for name, parameter in trial.device.parameters().items():
        if name in trial.subject.values and trial.prepared:
            await trial.holds(name, trial.subject.values[name][0])
        else:
            with suppress(StateError):
                await parameter.get()


LINE_FAULTS: list[Check] = [
    works_in_bytes_over_a_pty,
    *map(_survives, ("late", "split", "garbled", "truncated", "missing", "unsolicited", "ignored")),
    concurrent_queries_each_get_their_own_reply,
    a_stop_goes_ahead_of_queued_queries,
    a_stop_that_is_not_confirmed_is_an_error,
    reconnects_and_restarts_nothing,
    refuses_another_instrument_on_its_port,
    a_fresh_connection_finds_it_running_and_stops_it,
    half_a_command_is_cleared_and_not_carried_out,
]
