import pytest
import trio
from stretto.control.protocols import (
    DeadlineError,
    ask,
    dispense,
    ramp,
    rinse,
    rinse_after_fault,
    step,
    together,
    track,
    wait_until,
)
from stretto.devices import StateError, StrettoError


async def test_a_wait_ends_when_its_condition_has_held_or_says_what_it_read(lab, autojump_clock):
    async with lab() as (rig, _):
        await rig.bath.setpoint.set("30 degC")
        assert await wait_until(rig.bath.temperature, above="29 degC", hold="10 s") > "29.9 degC"
        assert trio.current_time() == pytest.approx(11.7, abs=0.4)
        with pytest.raises(DeadlineError, match=r"1 min in vain.*above 31 degC.*(29\.9|30\.0)"):
            await wait_until(rig.bath.temperature, above="31 degC", timeout="1 min")
        with pytest.raises(DeadlineError, match="2 s"):
            async with rig.protocol.deadline("2 s"):
                await rig.pump.dispense("10 uL")
        assert await rig.pump.state.get() == "stopped"


async def test_a_rinse_puts_rate_and_port_back(lab, autojump_clock):
    async with lab() as (rig, real):
        await dispense(rig.pump, "5 uL", port="sample", rate="30 uL/min")
        total = await rinse(rig.pump, "20 uL", rate="1 mL/min", port="buffer", times=3, soak="1 s")
        assert total.magnitude == pytest.approx(60, abs=0.5)
        ports = [e.data["arguments"]["port"] for e in real.log if e.source == "valve.select"]
        assert ports == ["sample", "buffer", "buffer", "buffer", "sample"]
        assert real.pump.rate.value == 30


async def test_a_flow_can_be_ramped_at_a_rate(lab, autojump_clock):
    async with lab() as (rig, real):
        await ramp(rig.pump.rate, "0 uL/min", rate="300 uL/min/min")
        assert (real.pump.rate.value, round(trio.current_time())) == (0, 12)


async def test_a_stop_between_its_steps_ends_the_ramp_of_a_stage(lab, autojump_clock):
    async def stop():
        await trio.sleep(1.05)
        await rig.stage.stop()

    async with lab() as (rig, _):
        with pytest.raises(StateError, match="stage was stopped before it reached 100 um"):
            await together(ramp(rig.stage.position, "100 um", over="100 s"), stop())
        assert await rig.stage.position.get() < "2 um"


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda rig: ramp(rig.laser.power, "1 W", over="1 s"), "outside the limits"),
        (lambda rig: ramp(rig.laser.power, "1 mW"), "either rate= or over="),
        (lambda rig: ramp(rig.laser.power, "1 mW", rate="-1 mW/s"), "above 0"),
        (lambda rig: ramp(rig.bath.temperature, "30 degC", over="1 s"), "only be read"),
        (lambda rig: wait_until(rig.bath.temperature, above=30), "no unit"),
        (lambda rig: dispense(rig.pump, "1 uL", port="bufer"), "no port 'bufer'"),
        (lambda rig: rinse_after_fault(rig.pump, "1 mL", rate="1 uL/min"), "at most 600 s"),
        (lambda rig: ask(rig, "Ready?", "yes"), "must be a list"),
        (lambda rig: ask(rig, "Ready?"), "nobody can answer"),
    ],
)
async def test_what_cannot_work_is_refused_before_anything_moves(
    lab, autojump_clock, call, complaint
):
    async with lab() as (rig, real):
        with pytest.raises(StrettoError, match=complaint):
            await call(rig)
        assert (real.laser.power.value, real.pump.pumped) == (10, 0)


async def test_the_operator_is_asked_until_the_answer_is_a_choice(lab, autojump_clock):
    answers = iter(["", "maybe", " YES ", ""])
    async with lab(lambda question: next(answers)) as (rig, _):
        assert await ask(rig, "Is the chip in?", ["yes", "no"]) == "yes"
        assert await ask(rig, "Again?", ["yes", "no"], default="no") == "no"


async def test_a_call_that_fails_stops_those_made_together_with_it(lab, autojump_clock):
    async def fail():
        await trio.sleep(1)
        raise ValueError("mine")

    async with lab() as (rig, real):
        with pytest.raises(ValueError, match="mine"):
            await together(rig.pump.dispense("10 uL"), fail())
        assert real.pump.state.value == "stopped"


async def test_progress_names_the_steps_and_the_time_left(lab, autojump_clock):
    @step("Dose {name}")
    async def dose(rig, name):
        await rig.pump.dispense("10 uL")
        await soak(rig)

    @step(takes="20 s")
    async def soak(rig):
        await trio.sleep(20)

    async def work():
        for name in track("ABCD"):
            await dose(rig, name)

    async def look(*times):
        return [str(await trio.sleep_until(t) or await rig.protocol.progress.get()) for t in times]

    async with lab() as (rig, _):
        assert (await together(work(), look(4, 45, 125)))[1] == [
            "1/4 Dose A, 0:06 left, 0:36 in all",
            "2/4 Dose B > soak, 0:15 left, 1:15 in all",
            "",
        ]
