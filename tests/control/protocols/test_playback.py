"""A crash is a journal that breaks off. Real ones are in tests/sessions/cli/test_resume.py."""

import contextlib
import dataclasses
import datetime
import enum
import json
import math
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import trio
from stretto.acquisition import Tally
from stretto.control.feedback import pid, when
from stretto.control.protocols import (
    Awaits,
    DeadlineError,
    History,
    Playback,
    play,
    step,
    take_over_sleeps,
    together,
)
from stretto.control.protocols.recovery import Recovery
from stretto.control.scans import scan, stash, sweep
from stretto.devices import DeviceError, Event, LimitError, Quantity, StrettoError
from stretto.sessions import Rig

ran = []


@pytest.fixture
def attempt(lab):
    """Plays a protocol after these events, and returns them with its own."""

    async def attempt(protocol, earlier=(), answer=None, log=None):
        ran.clear()
        log, history = [] if log is None else log, History(earlier)
        log.append(Event(0, 0, "start", "session", {}))
        async with lab(answer, log) as (rig, real):
            descriptions = {device.name: device.description for device in rig}
            link = Playback(rig._link, descriptions, history)
            if not earlier or await link.recovery.confirm_and_restore(""):
                await play(Rig(descriptions, link, Awaits(pytest.fail)), protocol, {}, history)
        stored = [
            Event(e.number, e.time, e.kind, e.source, json.loads(json.dumps(e.data))) for e in log
        ]
        real.journal = [*earlier, *stored]
        return real

    return attempt


def operator(**answers):
    """Says yes, and the first of the given words that is on offer."""

    def answer(question):
        offer = question.rpartition("[")[2]
        return next(word for word in (*answers, "yes", "skip") if word in offer)

    return answer


def until(events, kind, source=None, nth=0):
    found = [i for i, e in enumerate(events) if e.kind == kind and source in (None, e.source)]
    return events[: found[nth] + 1]


def doses(events):
    """The volumes that were sent, each of which is the protocol's only one of that size."""
    sent = (e for e in events if e.kind == "command" and e.source.endswith((".dispense", ".start")))
    return Counter(e.data["arguments"].get("volume", "start") for e in sent)


@step
async def dose(pump, volume):
    ran.append(volume)
    await pump.dispense(volume)


@step
async def nested(rig):
    await rig.pump.dispense("4 uL")
    await dose(rig.pump, "5 uL")
    await rig.pump.dispense("6 uL")


async def doses_everywhere(rig):
    await rig.pump.dispense("1 uL")
    await dose(rig.pump, "2 uL")
    await rig.pump.dispense("3 uL")
    await together(nested(rig), dose(rig.other, "7 uL"))
    await together(rig.other.dispense("12 uL"), dose(rig.pump, "8 uL"))
    await rig.other.start()
    await dose(rig.pump, "9 uL")
    await dose(rig.pump, "10 uL")
    await rig.other.stop()
    await rig.pump.dispense("11 uL")


async def test_after_a_crash_or_two_at_any_moment_each_dose_is_sent_exactly_once(
    attempt, autojump_clock
):
    whole = (await attempt(doses_everywhere)).journal
    assert set(doses(whole).values()) == {1}
    cuts = [i for i, e in enumerate(whole) if e.kind in ("command", "step end")]
    for cut in cuts:
        second = (await attempt(doses_everywhere, whole[: cut + 1], operator())).journal
        assert doses(second) == doses(whole), whole[cut]
        if cut % 3 == 0:
            again = second[: cut + 2 + (cut * 7) % (len(second) - cut - 1)]
            assert doses((await attempt(doses_everywhere, again, operator())).journal) == doses(
                whole
            )


async def test_the_steps_done_include_those_before_the_crash(attempt, autojump_clock):
    async def protocol(rig):
        for _ in range(3):
            await nested(rig)
        ran.append((await rig.protocol.progress.get()).done)

    whole = (await attempt(protocol)).journal
    await attempt(protocol, until(whole, "step end", nth=2), operator())
    assert ran[-1] == 6


async def test_with_nobody_to_confirm_or_a_no_nothing_is_touched(attempt, autojump_clock):
    crashed = until((await attempt(doses_everywhere)).journal, "step end")
    with pytest.raises(DeviceError, match="nobody can answer"):
        await attempt(doses_everywhere, crashed)
    assert not doses((await attempt(doses_everywhere, crashed, lambda question: "no")).log)


@pytest.mark.parametrize(
    ("answer", "given", "returned"),
    [("rest", 6, 10), ("again", 10, 10), ("1 uL", 1, 5), ("skip", 0, 4)],
)
async def test_a_dose_that_was_cut_short_goes_on_as_the_operator_says(
    attempt, autojump_clock, answer, given, returned
):
    async def protocol(rig):
        with trio.move_on_after(patience):
            ran.append(await rig.pump.dispense("10 uL"))

    patience = 4
    first, patience = await attempt(protocol), 100
    real = await attempt(protocol, first.journal, lambda q: "Y" if "[yes" in q else answer)
    assert ran[0].magnitude == pytest.approx(returned, abs=0.05)
    assert real.pump.pumped == pytest.approx(4 + given, abs=0.05)  # its budget remembers


async def test_a_dose_whose_end_nobody_saw_has_no_rest_and_is_charged_in_full(
    attempt, autojump_clock
):
    async def protocol(rig):
        await rig.pump.dispense("10 uL")

    crashed = until((await attempt(protocol)).journal, "command", "pump.dispense")
    real = await attempt(protocol, crashed, operator())
    assert "rest" not in real.asked[1]
    assert real.pump.pumped == 10


async def test_a_dose_that_comes_back_with_another_volume_is_not_given_unasked(
    attempt, autojump_clock
):
    async def protocol(rig):
        await rig.pump.dispense(f"{trio.current_time() + 1:.3f} uL")
        await dose(rig.other, "1 uL")

    real = await attempt(protocol, (await attempt(protocol)).journal, operator())
    assert "may be the same dose" in real.asked[-1]
    assert not doses(real.log)


async def test_the_rig_is_put_back_as_the_last_finished_step_left_it(attempt, autojump_clock):
    @step
    async def prepare(rig):
        await rig.valve.select("Buffer ")
        await rig.laser.power.set("7 mW")
        await rig.laser.on()
        await rig.stage.move_by("5 um")

    @step
    async def spoil(rig):
        parameters = rig.valve.port, rig.laser.power, rig.laser.state, rig.stage.position
        ran.extend([await p.get() for p in (*parameters, rig.bath.setpoint, rig.other.state)])
        await rig.laser.power.set("30 mW")

    async def protocol(rig):
        await rig.valve.select("sample")
        await rig.bath.setpoint.set("60 degC")
        await rig.bath.setpoint.set("25 degC")
        await rig.stage.move_by("2 um")
        await rig.other.start()
        await prepare(rig)
        await spoil(rig)

    crashed = until((await attempt(protocol)).journal, "set", "laser.power", 1)
    real = await attempt(protocol, crashed, operator(again=True))
    assert ran == ["buffer", "7 mW", "on", "7 um", "25 degC", "running"]
    assert [
        e.data["value"] for e in real.log if (e.kind, e.source) == ("set", "bath.setpoint")
    ] == [25]


async def test_errors_deadlines_and_streams_outside_steps_take_their_old_course(
    attempt, autojump_clock
):
    @step
    async def fragile(rig):
        await rig.pump.dispense("1 uL")
        raise KeyError("mine")

    async def protocol(rig):
        with pytest.raises(LimitError):
            await rig.pump.dispense("1 L")
        with pytest.raises(KeyError):
            await fragile(rig)
        with pytest.raises(DeadlineError):
            async with rig.protocol.deadline("2 s"):
                await rig.pump.dispense("100 uL")
        async with rig.journal.follow(["set"]) as events:
            await rig.laser.power.set("3 mW")
            ran.append((await anext(aiter(events))).data["value"])
        await dose(rig.pump, "2 uL")

    real = await attempt(protocol, (await attempt(protocol)).journal, operator())
    assert (ran, doses(real.log), len(real.asked)) == ([3], {}, 1)


async def test_a_step_that_comes_back_with_other_arguments_is_refused(attempt, autojump_clock):
    async def protocol(rig):
        await dose(rig.pump, f"{trio.current_time() + 1:.3f} uL")

    with pytest.raises(StrettoError, match="arguments differ"):
        await attempt(protocol, (await attempt(protocol)).journal, operator())


class Point(NamedTuple):
    x: float
    kind: "Kind"


class Kind(enum.Enum):
    BLANK = "blank"


@dataclasses.dataclass(frozen=True)
class Fit:
    points: list[Point]


async def test_finished_steps_give_their_results_again_with_their_types(attempt, autojump_clock):
    results = [
        {(1, "a"): {2, 3}, "tuple": [b"\0", 2**70, -math.inf, 1j, None, True]},
        (Quantity(2.5, "degC"), Fit([Point(1.0, Kind.BLANK)]), Tally(confirmed=3), Counter("aab")),
        [Path("a"), datetime.datetime(2020, 1, 2, 3), datetime.timedelta(1.5), np.float32(2)],
        np.arange(6, dtype="u2").reshape(2, 3),
    ]

    @step
    async def find(rig, index):
        return found[index]

    async def protocol(rig):
        ran.extend([await find(rig, index) for index in range(len(results))])

    found = results
    first, found = await attempt(protocol), None
    await attempt(protocol, first.journal, operator())
    assert repr(ran) == repr(results)
    found = [object()]
    with pytest.raises(StrettoError, match="step 'find', a object cannot be kept"):
        await attempt(protocol)


async def test_a_clean_up_after_an_error_does_not_count_as_getting_past_it(attempt, autojump_clock):
    @step
    async def fragile(rig):
        if broken:
            raise DeviceError("a loose cable")

    async def protocol(rig):
        try:
            await dose(rig.pump, "1 uL")
            await fragile(rig)
            await dose(rig.pump, "2 uL")
        finally:
            await together(dose(rig.pump, "3 uL"))

    broken, log = True, []
    with pytest.raises(DeviceError):
        await attempt(protocol, log=log)
    broken = False
    real = await attempt(protocol, log, operator(again=True))
    assert ran == ["2 uL", "3 uL"]
    assert ["clean-up" in question for question in real.asked] == [False, True]


@pytest.mark.parametrize(("answer", "given"), [("skip", 0), ("again", 1)])
async def test_a_drivers_own_command_or_a_reaction_doses_again_only_if_told_to(
    attempt, autojump_clock, answer, given
):
    async def protocol(rig):
        async with (
            when(rig.pump.state, rig.other.dispense, "1 uL", equals="stopped", once=True) as spike,
            when(rig.bath.temperature, rig.pump.dispense, "2 uL", above="70 degC"),
        ):
            await spike.wait()
            await dose(rig.pump, "3 uL")
            for _ in range(3):
                await rig.injector.inject("4 uL")

    crashed = until((await attempt(protocol)).journal, "command", "injector.inject", 2)
    real = await attempt(protocol, crashed, operator(**{answer: True}))
    assert (doses(real.log)["1 uL"], real.injector.shots) == (given, 3 * given)
    assert len(real.asked) == 3
    assert "injector.inject(4 uL), outside any step, had acted 3 times" in real.asked[-1]


async def test_a_loop_of_doses_that_goes_by_the_clock_gives_no_more(attempt, autojump_clock):
    async def until_a_deadline(rig):
        with trio.move_on_after(11):
            while True:
                await rig.pump.dispense("3 uL")
                await trio.sleep(1)
        await dose(rig.other, "1 uL")

    async def by_the_time(rig):
        end = trio.current_time() + 11
        while trio.current_time() < end:
            await rig.pump.dispense("3 uL")
        await dose(rig.other, "1 uL")

    real = await attempt(until_a_deadline, (await attempt(until_a_deadline)).journal, operator())
    assert not doses(real.log)
    with pytest.raises(StrettoError, match=r"but now pump\.dispense\(3 µL\) does"):
        await attempt(by_the_time, (await attempt(by_the_time)).journal, operator())


async def test_a_stash_and_a_pid_loop_remember_across_a_resume(attempt, autojump_clock):
    @step
    async def aim(loop):
        await loop.aim("35 degC")
        await trio.sleep(20)

    async def protocol(rig):
        bath, gains = rig.bath, {"kp": 0.2, "ki": "0.3 /s"}
        await bath.setpoint.set("22 degC")
        async with stash(rig.laser), pid(bath.temperature, bath.setpoint, "25 degC", **gains) as it:
            await rig.laser.power.set("30 mW")
            await it.aim("30 degC")
            await aim(it)
            await trio.sleep(20)
            ran.append(round((await bath.temperature.get()).magnitude))
        ran.extend([await rig.laser.power.get(), await bath.setpoint.get()])

    await attempt(protocol, until((await attempt(protocol)).journal, "step end"), operator())
    assert ran == [35, "10 mW", "22 degC"]


async def test_a_deadline_keeps_only_the_time_that_finished_steps_have_used(
    attempt, autojump_clock
):
    @step
    async def soak(rig, number):
        await rig.protocol.wait("1 min")
        ran.append(number)

    @step
    async def beside(rig):
        async with rig.protocol.deadline("3 min"):
            await rig.protocol.wait("170 s")

    async def series(rig):
        for number in range(9):
            await soak(rig, number)

    async def protocol(rig):
        with contextlib.suppress(DeadlineError):
            async with rig.protocol.deadline("270 s"):
                await together(beside(rig), series(rig))

    journal = (await attempt(protocol)).journal
    assert ran == [0, 1, 2, 3]
    journal = (await attempt(protocol, until(journal, "step end"), operator())).journal
    assert ran == [1, 2, 3]
    await attempt(protocol, until(journal, "step end", nth=1), operator())
    assert ran == [2, 3]


async def test_a_deadline_that_has_ended_the_run_starts_afresh(attempt, autojump_clock):
    @step
    async def soak(rig, number):
        await rig.protocol.wait("1 min")
        ran.append(number)

    async def protocol(rig):
        async with rig.protocol.deadline("150 s"):
            for number in range(4):
                await soak(rig, number)

    with pytest.raises(DeadlineError):
        await attempt(protocol, log=(log := []))
    await attempt(protocol, log, operator())
    assert ran == [2, 3]


async def test_a_stage_is_homed_only_if_the_question_has_said_so(lab, autojump_clock):
    async with lab() as (rig, first):
        await rig.stage.move_by("5 um")
        history = History(first.log)
    async with lab(lambda question: "yes") as (rig, second):
        second.stage._referenced = False
        await rig.stage.stop()
        link = Playback(rig._link, {device.name: device.description for device in rig}, history)
        assert await link.recovery.confirm_and_restore("")
        assert "stage.home(); stage.position = 0" in second.asked[0]
        assert second.stage.state.value == "ready"


async def test_a_pump_that_has_outlasted_the_crash_is_stopped_by_the_resume(lab, autojump_clock):
    async with lab() as (rig, first):
        await rig.pump.start()
        history = History(first.log)
    async with lab(lambda question: "yes") as (rig, second):
        await rig.pump.start()
        await rig.other.rate.set("60 uL/min")
        await rig.other.start()
        link = Playback(rig._link, {device.name: device.description for device in rig}, history)
        assert await link.recovery.confirm_and_restore("")
        assert (second.pump.state.value, second.other.state.value) == ("stopped", "running")


@pytest.mark.parametrize("how", ["scan", "move_by"])
async def test_a_relative_move_or_scan_starts_again_from_where_it_first_did(
    attempt, autojump_clock, monkeypatch, how
):
    @step
    async def survey(rig):
        if how == "scan":
            around = sweep(rig.stage.position, ["5 um"], relative=True)
            await scan(around, read=rig.bath.setpoint, stay=True)
        else:
            await rig.stage.move_by("5 um")
        ran.append(await rig.stage.position.get())

    first = until((await attempt(survey)).journal, "step end")[:-1]
    reached, restore = ran[0], Recovery.confirm_and_restore

    async def from_where_the_crash_left_it(self, preface):
        await self._link.call("stage", "position", "set", (reached,), {})
        return await restore(self, preface)

    monkeypatch.setattr(Recovery, "confirm_and_restore", from_where_the_crash_left_it)
    await attempt(survey, first, operator())
    assert ran == [reached]


async def test_a_plain_sleep_stands_still_in_a_pause_but_not_for_a_watcher_or_the_pauser(
    attempt, autojump_clock, monkeypatch
):
    monkeypatch.setattr(trio, "sleep", trio.sleep)  # so that they are put back
    monkeypatch.setattr(time, "sleep", time.sleep)
    take_over_sleeps()

    async def watcher(rig):
        await trio.sleep(10)
        await rig.protocol.pause()
        await trio.sleep(45)
        await rig.protocol.resume()

    async def protocol(rig):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(watcher, rig)
            await rig.pump.start()
            await together(trio.sleep(60))  # noqa: ASYNC105
            await rig.pump.stop()
        await rig.protocol.pause()
        await trio.sleep(5)
        await rig.protocol.resume()

    real = await attempt(protocol)
    assert real.pump.pumped == pytest.approx(60, abs=0.2)
    assert not [e for e in real.log if e.source == "protocol.sleep"]
