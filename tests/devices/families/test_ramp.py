import pytest
import trio
from stretto.devices import (
    LimitError,
    Reading,
    Setting,
    StateError,
    TemperatureController,
    UnitError,
    open_rack,
)


class Bath(TemperatureController):
    """At 20 °C, far from its setpoint."""

    def __init__(self):
        super().__init__()
        self.steps = []
        self.setpoint = Setting(write=self._aim, unit="degC", value=70.0, limits=(4, 80))
        self.temperature = Reading(unit="degC", value=20.0)

    async def _aim(self, value):
        self.steps.append((self.events.now(), value))


@pytest.mark.parametrize(("to", "rate", "slope"), [(25, "1 K/min", 1), (10, "2 degC/min", -2)])
async def test_a_ramp_is_a_line_from_the_present_temperature(to, rate, slope, autojump_clock):
    async with open_rack({"bath": (bath := Bath())}):
        await bath.ramp(f"{to} degC", rate)
    assert bath.steps[-1] == (pytest.approx(300), to)
    assert len(bath.steps) >= 100
    assert all(abs(20 + slope * time / 60 - value) < 0.006 for time, value in bath.steps)


async def test_a_bad_ramp_takes_no_step(autojump_clock):
    async with open_rack({"bath": (bath := Bath())}):
        for to, rate in [("90 degC", "1 K/min"), ("9 degC", "-1 K/min"), ("9 degC", "1 K")]:
            with pytest.raises((LimitError, UnitError)):
                await bath.ramp(to, rate)
    assert not bath.steps


async def test_a_cancelled_ramp_holds_its_last_step(autojump_clock):
    async with open_rack({"bath": (bath := Bath())}):
        with trio.move_on_after(61):
            await bath.ramp("30 degC", "1 K/min")
        await trio.sleep(600)
        assert await bath.setpoint.get() == "21 degC"


@pytest.mark.parametrize(
    ("meddle", "left"),
    [
        (lambda rack, bath: bath.setpoint.set("15 degC"), 15),
        (lambda rack, bath: bath.ramp("19 degC", "1 K/min"), 19),
        (lambda rack, bath: rack.make_safe(), 21),
    ],
)
async def test_a_ramp_gives_way_to_a_setpoint_a_ramp_or_a_stop(meddle, left, autojump_clock):
    async def later():
        await trio.sleep(61)
        await meddle(rack, bath)

    async with open_rack({"bath": (bath := Bath())}) as rack, trio.open_nursery() as nursery:
        nursery.start_soon(later)
        with pytest.raises(StateError, match="ended it before"):
            await bath.ramp("30 degC", "1 K/min")
    assert bath.setpoint.value == left
