"""Interlocks and the emergency stop, on a mock clock."""

import math
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
import trio
from stretto.control.protocols import Job
from stretto.control.safety import Interlock, Safety
from stretto.devices import (
    Device,
    DeviceError,
    InterlockError,
    Laser,
    Pump,
    Reading,
    Setting,
    UnsafeError,
    command,
    open_rack,
)


class Line:
    """One exchange at a time, each of which takes `delay`, cannot be cancelled, and is logged."""

    delay, lit, sticks = 0.01, False, False

    async def connect(self):
        self.log, self._line = [], trio.Lock()
        if self.lit:
            self.enter("on")

    async def _send(self, what):
        async with self._line:
            with trio.CancelScope(shield=True):
                await trio.sleep(self.delay)
            self.log.append(what)

    async def _switch(self, on):
        if on:
            await self._send("on")
        else:  # which goes ahead of the queue
            self.log.append(("off", trio.current_time()))
            await trio.sleep(math.inf if self.sticks else 0.01)
        self.lit = on


class Lamp(Line, Laser):
    def __init__(self):
        super().__init__()
        self.power = Setting(write=self._send, unit="mW", value=1.0)


class Syringe(Line, Pump):
    def __init__(self):
        super().__init__("1 mL")
        self.rate = Setting(unit="uL/min", value=60.0)


class Probe(Device):
    def __init__(self):
        super().__init__()
        self.answer = 25.0
        self.temperature = Reading(self._read, unit="degC")
        self.pushed = Reading(unit="degC")

    async def _read(self):
        if self.answer == "hangs":
            with trio.CancelScope(shield=True):
                await trio.sleep(8)
            return 25.0
        if self.answer == "fails":
            raise DeviceError("unplugged")
        return self.answer


class Clamp(Device):
    """It has an undo, and neither states nor a safe state."""

    lit = False

    @command(undo="release")
    async def grip(self):
        self.lit = True

    @command()
    async def release(self):
        self.lit = False


class Supply(Device):
    def __init__(self):
        super().__init__()
        self.bias, self.screen = Setting(unit="V", value=0.0), Setting(unit="mm", value=5.0)
        self.screen.at_rest = 5.0

    async def make_safe(self):
        pass


@asynccontextmanager
async def opened(output="laser", reading="temperature", **changes):
    devices = {"laser": Lamp(), "pump": Syringe(), "bath": Probe(), "clamp": Clamp()} | changes
    job, events = Job(), []
    async with open_rack(devices) as rack:
        source = getattr(devices["bath"], reading)
        lock = Interlock.on_reading("hot", [devices[output]], source, {"below": "313.15 K"}, 0.2, 2)
        await lock.consult()
        with rack.events.listening(events.append):
            await rack.add({"safety": Safety(rack, job, [lock])})
            async with job.running_on(rack):

                def do(path, *args):
                    device, member, *verb = path.split(".")
                    return job.call(device, member, [*verb, "command"][0], args, {})

                yield SimpleNamespace(**rack.devices, job=job, events=events, do=do)


async def test_a_command_is_blocked_by_a_fresh_reading_and_nothing_latches(autojump_clock):
    async with opened() as rig:
        rig.bath.answer = 40.0
        with pytest.raises(InterlockError, match=r"'hot': bath.temperature is 40.0 °C, not below"):
            await rig.do("laser.on")
        await rig.do("laser.power.set", "2 mW")
        await rig.do("pump.start")
        assert "on" not in rig.laser.log
        rig.bath.answer = 39.9
        await rig.do("laser.on")
        await trio.sleep(5)
        assert rig.laser.lit and rig.job.ending is None


@pytest.mark.parametrize(
    ("answer", "within", "cause"),
    [
        (41.0, 0.25, "is 41.0 °C"),
        (math.nan, 0.25, "is nan"),
        (None, 0.25, "no new value"),
        ("fails", 0.25, "unplugged"),
        ("hangs", 2.25, "stale"),
    ],
)
async def test_a_bad_reading_trips_and_ends_the_run(autojump_clock, answer, within, cause):
    async with opened() as rig:
        await rig.do("laser.on")
        rig.bath.answer = answer
        await trio.sleep(within)
        assert not rig.laser.lit
        (trip,) = [event.data for event in rig.events if event.kind == "trip"]
        assert trip["name"] == "hot" and cause in trip["cause"]
        assert rig.job.ending.outcome == "failed" and cause in rig.job.ending.message


async def test_a_measurement_that_is_no_longer_pushed_is_stale(autojump_clock):
    async with opened(reading="pushed") as rig:
        for _ in range(5):
            rig.bath.pushed.update(25.0)
            await rig.do("laser.on")
            await trio.sleep(1)
        assert rig.laser.lit
        await trio.sleep(1.5)
        assert not rig.laser.lit and "no new value for 2 s" in rig.job.ending.message


async def test_a_trip_that_is_caught_latches_until_it_is_reset(autojump_clock):
    async with opened() as rig:
        with pytest.raises(InterlockError, match="'hot' tripped"):
            async with rig.safety.catching():
                await rig.do("laser.on")
                await rig.do("pump.start")
                rig.bath.answer = 45.0
                await trio.sleep_forever()
        assert (rig.laser.lit, rig.pump.lit, rig.job.ending) == (False, True, None)
        with pytest.raises(InterlockError, match="holds"):
            await rig.do("safety.reset")
        rig.bath.answer = 25.0
        await trio.sleep(60)
        with pytest.raises(InterlockError, match=r"45.0 °C.*reset"):
            await rig.do("laser.on")
        await rig.do("safety.reset")
        assert not rig.laser.lit and await rig.do("safety.trips.get") == {}
        await rig.do("laser.on")


async def test_an_output_that_is_found_on_is_covered(autojump_clock):
    laser, bath = Lamp(), Probe()
    laser.lit, bath.answer = True, 50.0
    async with opened(laser=laser, bath=bath) as rig:
        await trio.sleep(0.05)
        assert not laser.lit and "tripped" in rig.job.ending.message


async def test_an_output_that_only_seems_off_is_made_safe_too(autojump_clock):
    async with opened() as rig:
        await trio.sleep(1)
        rig.laser.lit, rig.bath.answer = True, 50.0
        await trio.sleep(0.25)
        assert not rig.laser.lit


async def test_an_output_without_states_trips_only_while_it_is_in_use(autojump_clock):
    async with opened("clamp") as rig:
        await rig.do("clamp.grip")
        await rig.do("clamp.release")
        rig.bath.answer = 50.0
        await trio.sleep(1)
        assert rig.job.ending is None
        rig.bath.answer = 25.0
        with pytest.raises(InterlockError, match="tripped"):
            async with rig.safety.catching():
                await rig.do("clamp.grip")
                rig.bath.answer = 50.0
                await trio.sleep_forever()
        assert not rig.clamp.lit


@pytest.mark.parametrize(
    ("sets", "trips"),
    [
        ([("bias", "9 V"), ("screen", "5 mm")], True),
        ([("screen", "0 mm")], True),
        ([("bias", "9 V"), ("screen", "0 mm"), ("bias", "0 V"), ("screen", "5 mm")], False),
    ],
)
async def test_an_output_without_states_runs_while_any_setting_does(autojump_clock, sets, trips):
    async with opened("supply", supply=Supply()) as rig:
        for name, value in sets:
            await rig.do(f"supply.{name}.set", value)
        rig.bath.answer = 50.0
        await trio.sleep(1)
        assert bool(rig.safety.trips.value) == trips


async def test_an_emergency_stop_overtakes_and_drops_what_is_queued(autojump_clock):
    errors = []

    async def attempt(*call):
        try:
            await rig.do(*call)
        except InterlockError as error:
            errors.append(str(error))

    async with opened() as rig, trio.open_nursery() as nursery:
        await rig.do("clamp.grip")
        nursery.start_soon(attempt, "pump.dispense", "500 uL")
        for power in range(50):
            nursery.start_soon(attempt, "laser.power.set", f"{power} mW")
        await trio.sleep(0.035)
        with pytest.raises(InterlockError, match=r"Emergency stop: a leak\."):
            async with rig.safety.catching():
                asked = trio.current_time()
                await rig.do("safety.emergency_stop", "a leak")
        assert ("off", asked) in rig.laser.log and ("off", asked) in rig.pump.log
        assert len([sent for sent in rig.laser.log if type(sent) is float]) == 4
        assert len(errors) == 47 and not (rig.pump.lit or rig.clamp.lit)
        await attempt("clamp.grip")
        assert "a leak" in errors[47]
        await rig.do("bath.temperature.get")
        await rig.do("safety.reset")
        await rig.do("pump.start")


async def test_a_start_that_lands_after_the_stop_is_stopped_again(autojump_clock):
    async with opened() as rig:
        rig.laser.delay = 1
        with pytest.raises(InterlockError):
            async with rig.safety.catching(), trio.open_nursery() as nursery:
                nursery.start_soon(rig.do, "laser.on")
                await trio.sleep(0.5)
                await rig.do("safety.emergency_stop")
        assert "on" in rig.laser.log and not rig.laser.lit


async def test_a_device_that_hangs_delays_no_other_and_cannot_be_caught_away(autojump_clock):
    with pytest.raises(UnsafeError, match="LASER MAY STILL BE ON"):
        async with opened() as rig:
            await rig.do("laser.on")
            await rig.do("pump.start")
            rig.laser.sticks, asked = True, trio.current_time()
            with pytest.raises(UnsafeError):
                async with rig.safety.catching():
                    await rig.do("safety.emergency_stop")
            assert ("off", asked) in rig.pump.log
            assert "laser could not be made safe" in rig.job.ending.message
