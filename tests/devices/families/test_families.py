import pytest
import trio
from stretto.devices import (
    DeviceError,
    Laser,
    LimitError,
    Pump,
    Reading,
    Setting,
    StateError,
    TemperatureController,
    open_rack,
)


class Switch:
    """Keeps what the instrument would really be doing."""

    is_on = False
    slow_start = 0
    jammed = False

    async def _switch(self, on):
        await trio.sleep(self.slow_start * on)
        if self.jammed:
            raise DeviceError("jammed")
        self.is_on = on


class FakeLaser(Switch, Laser):
    def __init__(self, power=1.0):
        super().__init__()
        self.power = Setting(unit="mW", value=power, limits=(0, 40))


class FakePump(Switch, Pump):
    def __init__(self, budget=None):
        super().__init__("1 mL", budget)
        self.rate = Setting(unit="uL/min", value=60.0, limits=(0, 6000))


class FakeBath(TemperatureController):
    def __init__(self, course):
        super().__init__()
        self.setpoint = Setting(unit="degC", value=25.0)
        self.temperature = Reading(self._read, unit="degC")
        self._course = course

    async def _read(self):
        return self._course(self.events.now())


async def test_a_laser_left_past_its_limit_is_not_switched_on(autojump_clock):
    laser = FakeLaser(power=100.0)
    async with open_rack({"laser": laser}):
        with pytest.raises(LimitError, match=r"laser\.on: its power of 100\.0 mW"):
            await laser.on()
        assert not laser.is_on


@pytest.mark.parametrize(
    ("kind", "go", "halt"), [(FakeLaser, "on", "off"), (FakePump, "start", "stop")]
)
async def test_a_stop_that_overtakes_a_start_has_the_last_word(kind, go, halt, autojump_clock):
    device = kind()
    device.slow_start = 1

    async def stop_meanwhile():
        await trio.sleep(0.5)
        await getattr(device, halt)()

    async with open_rack({"it": device}), trio.open_nursery() as nursery:
        nursery.start_soon(stop_meanwhile)
        with pytest.raises(StateError, match="a stop came"):
            await getattr(device, go)()
        assert not device.is_on


async def test_the_budget_stops_a_running_pump_through_changes_of_rate(autojump_clock):
    pump = FakePump("100 uL")
    async with open_rack({"pump": pump}):
        await pump.start()
        await trio.sleep(40)
        await pump.rate.set("360 uL/min")
        await trio.sleep(9.9)
        assert pump.is_on
        await trio.sleep(0.2)
        assert not pump.is_on
        assert await pump.delivered.get() == "100 uL"
        with pytest.raises(StateError, match="budget of 100 µL is spent"):
            await pump.start()


async def test_the_budget_is_the_syringe_by_default_and_adds_up_over_starts(autojump_clock):
    pump = FakePump()
    async with open_rack({"pump": pump}):
        await pump.start()
        await trio.sleep(600)
        await pump.stop()
        await trio.sleep(5000)
        assert await pump.remaining.get() == "400 uL"
        await pump.start()
        await trio.sleep(401)
        assert not pump.is_on
    with pytest.raises(LimitError, match="capacity"):
        FakePump("2 mL")


async def test_a_dose_may_use_the_whole_budget_but_no_more(autojump_clock):
    pump = FakePump("100 uL")
    async with open_rack({"pump": pump}):
        assert await pump.dispense("0.03 mL") == "30 uL"
        with pytest.raises(LimitError, match="70 µL left"):
            await pump.dispense("71 uL")
        assert await pump.dispense("70 uL") == "70 uL"
        await trio.sleep(1)
        assert (pump.is_on, await pump.state.get()) == (False, "stopped")
        with pytest.raises(LimitError, match="spent"):
            await pump.start()


async def test_a_dose_ends_early_when_it_is_cancelled_or_stopped(autojump_clock):
    pump = FakePump()

    async def interfere():
        await trio.sleep(5)
        with pytest.raises(StateError, match="dispensing"):
            await pump.start()
        await pump.stop()

    async with open_rack({"pump": pump}), trio.open_nursery() as nursery:
        with trio.move_on_after(10):
            await pump.dispense("50 uL")
        assert not pump.is_on
        nursery.start_soon(interfere)
        assert await pump.dispense("50 uL") == "5 uL"
        assert await pump.delivered.get() == "15 uL"


async def test_a_dose_at_no_rate_is_refused_and_one_that_cannot_stop_is_a_fault(autojump_clock):
    pump = FakePump()

    async def jam():
        await trio.sleep(1)
        pump.jammed = True

    async with open_rack({"pump": pump}), trio.open_nursery() as nursery:
        await pump.rate.set("0 uL/min")
        with pytest.raises(StateError, match="rate is 0"):
            await pump.dispense("5 uL")
        await pump.rate.set("1 uL/s")
        nursery.start_soon(jam)
        with pytest.raises(DeviceError, match="could not be made safe: jammed"):
            await pump.dispense("5 uL")
        assert await pump.state.get() == "fault"
        pump.jammed = False
    assert not pump.is_on


async def test_passing_through_the_setpoint_is_not_stable(autojump_clock):
    bath = FakeBath(lambda time: min(20 + time / 10, 27) if time < 100 else 25.02)
    async with open_rack({"bath": bath}) as rack:
        assert await bath.wait_until_stable("0.1 degC", hold="10 s") == "25.02 degC"
        assert 110 <= rack.events.now() <= 112


async def test_a_bath_that_never_settles_says_where_it_is(autojump_clock):
    bath = FakeBath(lambda _: 22.0)
    async with open_rack({"bath": bath}):
        with pytest.raises(DeviceError, match=r"after 5 min; it reads 22\.00 °C"):
            await bath.wait_until_stable(timeout="5 min")
