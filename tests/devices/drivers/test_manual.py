"""Manual devices, with a scripted person on a mock clock."""

from contextlib import asynccontextmanager

import pytest
import trio
from stretto.devices import DeviceError, LimitError, StateError, UnsafeError, open_rack
from stretto.devices.drivers.manual import (
    ManualBath,
    ManualLaser,
    ManualPump,
    ManualShutter,
    ManualStage,
    ManualValve,
)
from stretto.devices.testing import CONFORMANCE, Subject

PORTS = {"buffer": 1, "Sample": 2}


class Person:
    """Takes half a minute over each answer, and walks away when there are none left."""

    def __init__(self, answers):
        self.answers, self.asked, self.journal = list(answers), [], []

    async def __call__(self, question):
        self.asked.append(question)
        await trio.sleep(30 if self.answers else float("inf"))
        return self.answers.pop(0)


@asynccontextmanager
async def worked(device, *answers):
    person = Person(answers)
    async with open_rack({"it": device}) as rack:
        rack.gate.ask = person
        with rack.events.listening(person.journal.append):
            yield person


async def test_each_call_is_a_question_with_no_deadline_and_its_answer_is_journalled(
    autojump_clock,
):
    async with worked(laser := ManualLaser(), "", "done", "OFF") as person:
        await laser.power.set("0.01 W")
        await laser.on()
        assert (await laser.power.get(), await laser.state.get()) == ("10 mW", "on")
        await laser.off()
        assert await laser.state.get() == "off"
    starts = ["it: Set its power to 10.0 mW.", "it: Switch it on.", "it: Switch it off NOW."]
    assert all(q.startswith(start) for q, start in zip(person.asked, starts, strict=True))
    assert [e.data["answer"] for e in person.journal if e.kind == "answer"] == ["", "done", "OFF"]


async def test_an_unusable_answer_is_asked_for_again_with_the_reason(autojump_clock):
    async with worked(bath := ManualBath(), "warm", "", "25,3", "3 mW", "298.15 K", "21") as person:
        assert await bath.temperature.get() == "25 degC"
        assert await bath.temperature.get() == "21 degC"
    assert "'warm' is not a number" in person.asked[1]
    assert "wrong kind of unit" in person.asked[4]


async def test_endless_nonsense_and_no_are_errors(autojump_clock):
    async with worked(bath := ManualBath(), *["y"] * 10, "no", "22"):
        with pytest.raises(DeviceError, match="no usable answer"):
            await bath.temperature.get()
        with pytest.raises(DeviceError, match="the answer was no"):
            await bath.setpoint.set("30 degC")
        assert await bath.setpoint.get() == "22 degC"


async def test_a_power_that_was_left_past_the_limits_keeps_the_laser_off(autojump_clock):
    async with worked(laser := ManualLaser(), "80") as person:
        laser.power.narrow("0 mW", "40 mW")
        with pytest.raises(LimitError):
            await laser.on()
    assert person.asked == ["it: What is its power, in mW?"]


async def test_what_is_left_on_is_safe_once_the_person_says_so(autojump_clock):
    async with worked(shutter := ManualShutter(), "", "shut") as person:
        await shutter.open()
    assert person.asked[1:] == ["it: Shut it NOW. Then type shut."]


@pytest.mark.parametrize(("answers", "seconds"), [([], 55), ([""], 55), (["no"], 30)])
async def test_an_output_that_nobody_stops_may_still_be_on(answers, seconds, autojump_clock):
    with pytest.raises(UnsafeError, match=r"IT MAY STILL BE ON.*worked by hand"):
        async with worked(laser := ManualLaser(), "5", "", *answers):
            await laser.on()
            since = trio.current_time()
            with pytest.raises(DeviceError):
                await laser.make_safe()
    assert trio.current_time() - since == pytest.approx(seconds, abs=1)


async def test_a_stop_withdraws_the_question_that_starts_and_has_the_last_word(autojump_clock):
    async def switch_on():
        with pytest.raises(StateError, match="a stop came"):
            await laser.on()

    async with worked(laser := ManualLaser(), "5", "off") as person, trio.open_nursery() as nursery:
        nursery.start_soon(switch_on)
        await trio.sleep(40)
        await laser.off()
    assert "off NOW" in person.asked[-1]


async def test_a_pump_counts_from_its_start_to_its_stop_and_takes_the_volume_that_is_typed(
    autojump_clock,
):
    async with worked(pump := ManualPump(), "", "", "stopped", "", "0.15 mL") as person:
        await pump.rate.set("60 uL/min")
        await pump.start()
        await trio.sleep(10)
        await pump.stop()
        assert await pump.delivered.get() == "40 uL"
        assert await pump.dispense("200 uL") == "200 uL"
        assert await pump.dispense("200 uL") == "150 uL"
        assert (await pump.delivered.get(), await pump.state.get()) == ("390 uL", "stopped")
    assert "Pump 200.0 µL at 60.0 µL/min" in person.asked[-1]


async def test_a_pump_that_spends_its_budget_calls_the_person(autojump_clock):
    async with worked(pump := ManualPump(budget="100 uL"), "60", "", "stopped") as person:
        await pump.start()
        await trio.sleep(200)
        assert "Stop it NOW" in person.asked[-1]
        assert "budget" in pump.fault


async def test_waiting_and_ramping_are_one_question_each(autojump_clock):
    async with worked(bath := ManualBath(), "", "36", "36.95") as person:
        await bath.ramp("37 degC", "60 K/h")
        assert await bath.wait_until_stable() == "36.95 degC"
        with pytest.raises(DeviceError, match="not stable"):
            await bath.wait_until_stable()
    assert "37.0 °C at 1.0 K/min" in person.asked[0]
    assert "not that near" in person.asked[2]


async def test_a_stage_asks_where_it_is_only_when_that_is_not_known(autojump_clock):
    async with worked(stage := ManualStage(), "2", "", "", "7") as person:
        assert await stage.move_by("500 um") == "2.5 mm"
        await stage.home()
        with trio.move_on_after(1):
            await stage.position.set("9 mm")
        assert await stage.position.get() == "7 mm"
    assert "Move it to 2.5 mm" in person.asked[1]


async def test_a_valve_goes_by_the_names_of_its_ports(autojump_clock):
    async with worked(valve := ManualValve(PORTS), "waste", "sample", "") as person:
        assert await valve.port.get() == "Sample"
        await valve.select("buffer")
        assert await valve.port.get() == "buffer"
    assert "Turn it to buffer (position 1)" in person.asked[-1]


class Obliging:
    """Mixed into a device: somebody who does at once what is asked, and knows the dials."""

    async def connect(self):
        await super().connect()
        self.gate.ask = self.answer

    async def answer(self, question):
        await trio.sleep(0.1)
        return "buffer" if "Which" in question else "1" if "What" in question else "y"


@pytest.mark.parametrize("check", CONFORMANCE)
@pytest.mark.parametrize(
    ("driver", "arguments", "values"),
    [
        (ManualLaser, [], {"power": ("1 mW", "2 mW")}),
        (ManualPump, [], {"rate": ("1 uL/min", "2 uL/min")}),
        (ManualBath, [], {"setpoint": ("25 degC", "30 degC")}),
        (ManualStage, [], {"position": ("1 mm", "2 mm")}),
        (ManualShutter, [], {}),
        (ManualValve, [PORTS], {}),
    ],
)
def test_conforms(driver, arguments, values, check):
    check(Subject(lambda: type("Worked", (Obliging, driver), {})(*arguments), values=values))
