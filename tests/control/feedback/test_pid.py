import pytest
import trio
from stretto.control.feedback import pid
from stretto.control.feedback.pid_rule import PidRule
from stretto.control.safety import LockedError
from stretto.devices import (
    Device,
    DeviceError,
    LimitError,
    Reading,
    Setting,
    StateError,
    StrettoError,
    UnitError,
)

GAINS = {"kp": "1 W/K", "ki": "3 W/K/min"}


def heating(rig, target="30 degC", **options):
    return pid(rig.oven.temperature, rig.oven.power, target, **GAINS | options)


async def test_it_starts_without_a_jump_reaches_its_targets_and_puts_the_setting_back(
    open_toy, autojump_clock
):
    async with open_toy() as (rig, real):
        async with heating(rig, kd="0.5 W/K*s") as loop:
            await trio.sleep(150)
            assert abs(await rig.oven.temperature.get() - "30 degC") < "0.05 K"
            await loop.aim("298.15 K")
            await trio.sleep(150)
            assert abs(await rig.oven.temperature.get() - "25 degC") < "0.05 K"
            with pytest.raises(LockedError, match=r"pid from oven.temperature"):
                await rig.oven.power.set("1 W")
        assert real.oven.powers[0] == pytest.approx(1 + 8 * 0.05)
        assert real.oven.power.value == 1


async def test_an_unreachable_target_winds_nothing_up(open_toy, autojump_clock):
    async with open_toy() as (rig, real):
        async with heating(rig, "60 degC", limits=("0.5 W", "4000 mW"), keep=True) as loop:
            await trio.sleep(300)
            assert real.oven.power.value == 4
            await loop.aim("27 degC")
            await trio.sleep(1.5)
            assert real.oven.power.value < 4
            await trio.sleep(200)
        assert real.oven.power.value == pytest.approx(3.5, abs=0.02)
    assert 0.5 <= min(real.oven.powers) <= max(real.oven.powers) <= 4


def test_each_term_has_its_textbook_size():
    proportional = PidRule(2, 0, 0, -99, 99, target=5, output=1)
    assert proportional.step(3, 1) == 1 + 2 * 2
    reverse = PidRule(0, -0.5, 0, -99, 99, target=5, output=1)
    assert [reverse.step(3, 2) for _ in range(3)] == [1, -1, -3]
    damped = PidRule(1, 0, 2, -99, 99, target=0, output=0)
    outputs = [damped.step(0.5 * second, 1) for second in range(11)]
    assert outputs[-1] == pytest.approx(-5 - 2 * 0.5)


async def test_it_rides_out_a_short_failure_of_its_reading_and_ends_at_a_long_one(
    open_toy, autojump_clock
):
    async with open_toy() as (rig, real):
        with pytest.raises(DeviceError, match=r"no usable value for 5 s.*unplugged"):
            async with heating(rig, keep=True):
                await trio.sleep(10.5)
                real.oven.broken, sent = True, len(real.oven.powers)
                await trio.sleep(3)
                real.oven.broken = False
                assert len(real.oven.powers) == sent
                await trio.sleep(10)
                assert len(real.oven.powers) > sent
                real.oven.broken = True
                await trio.sleep(7)
        assert real.oven.power.value == 1


async def test_a_reading_that_is_no_longer_reported_ends_it(open_toy, autojump_clock):
    async with open_toy() as (rig, real):
        await rig.laser.power.set("5 mW")
        await rig.laser.on()
        real.counter.rate.update(3.0)
        with pytest.raises(DeviceError, match="no new one came"):
            async with pid(rig.counter.rate, rig.oven.power, "5 /s", ki="1 W"):
                await trio.sleep(7)
        assert real.oven.powers == [1]


@pytest.mark.parametrize(("reading", "goes_on"), [("temperature", True), ("glow", False)])
async def test_only_a_temperature_is_regulated_through_a_pause(
    open_toy, autojump_clock, reading, goes_on
):
    unit = "K" if goes_on else "mV"
    target, gain = "30 degC" if goes_on else "30 mV", f"0.02 W/{unit}/s"
    async with (
        open_toy() as (rig, real),
        pid(rig[f"oven.{reading}"], rig.oven.power, target, ki=gain),
    ):
        await trio.sleep(3.5)
        await rig.protocol.pause()
        held = real.oven.power.value
        await trio.sleep(20)
        assert (real.oven.power.value != held) == goes_on
        await rig.protocol.resume()
        held = real.oven.power.value
        await trio.sleep(2)
        assert 0 < real.oven.power.value - held < 0.4


async def test_it_holds_while_its_laser_is_off(open_toy, autojump_clock):
    async with open_toy() as (rig, real):
        await rig.laser.power.set("5 mW")
        async with pid(rig.oven.glow, rig.laser.power, "23 mV", ki="0.1 mW/mV/s"):
            await trio.sleep(100)
            assert await rig.laser.power.get() == "5 mW"
            await rig.laser.on()
            await trio.sleep(5)
            assert "5.2 mW" < await rig.laser.power.get() < "5.6 mW"
    assert "while laser is off" in real.events("warning")[0]["message"]


class Heater(Device):
    def __init__(self):
        super().__init__()
        self.power = Setting(unit="W", value=2.0, limits=(0, 10))
        self.level = Reading(value=1.0)

    async def make_safe(self):
        self.power.value = 0.0


async def test_a_stopped_job_puts_a_setting_back_but_never_over_a_safe_state(
    open_toy, autojump_clock
):
    with pytest.raises(StrettoError, match="Emergency stop"):
        async with (
            open_toy(heater=Heater()) as (rig, real),
            heating(rig, keep=True),
            pid(rig.oven.glow, rig.heater.power, "30 mV", ki="0.1 W/mV/s"),
        ):
            await trio.sleep(5)
            assert real.oven.power.value > 1 and real.heater.power.value > 2
            await rig.safety.emergency_stop()
            await trio.sleep(5)
    assert (real.oven.power.value, real.heater.power.value) == (1, 0)
    assert max(one["value"] for one in real.events("set")[-1:]) == 1


async def test_a_stage_stays_where_the_loop_left_it(open_toy, autojump_clock):
    async with open_toy() as (rig, _):
        position, limits = rig.stage.position, ("-20 um", "20 um")
        async with pid(position, position, "10 um", ki="0.5 /s", limits=limits):
            await trio.sleep(30)
        assert abs(await position.get() - "10 um") < "0.2 um"


async def test_a_stop_between_its_moves_ends_the_loop_of_a_stage(open_toy, autojump_clock):
    async with open_toy() as (rig, _):
        with pytest.raises(StateError, match="stage was stopped"):
            async with pid(rig.stage.position, rig.stage.position, "100 um", ki="0.01 /s"):
                await trio.sleep(2.5)
                await rig.stage.stop()
                await trio.sleep(10)
        assert await rig.stage.position.get() < "3 um"


async def test_mistakes_are_refused_before_anything_is_set(open_toy, autojump_clock):
    async with open_toy() as (rig, real):
        for options, kind, words in [
            ({"kp": 2}, UnitError, "kp is 2, but needs a unit like W/degC"),
            ({"ki": "1 W/K"}, UnitError, "W/degC/s"),
            ({"kp": "-1 W/K"}, StrettoError, "same sign"),
            ({"kp": None, "ki": None}, StrettoError, "give kp"),
            ({"limits": ("0 W", "11 W")}, LimitError, "outside the limits"),
            ({"limits": ("5 W", "1 W")}, LimitError, "low, high"),
            ({"target": 30}, UnitError, "the target"),
            ({"every": "0 s"}, LimitError, "every"),
        ]:
            with pytest.raises(kind, match=words):
                async with heating(rig, **options):
                    pass
    assert not real.oven.powers
