import contextlib
import math

import numpy as np
import pytest
import trio
from stretto.acquisition.ring import Ring
from stretto.devices import DeviceError, StrettoError, open_rack
from stretto.devices.simulated import (
    Artefacts,
    SimulatedBath,
    SimulatedBench,
    SimulatedCamera,
    SimulatedLaser,
    SimulatedPump,
)

STEADY = Artefacts(flicker=0, drift=0, specks=0, status_line=False)


@contextlib.asynccontextmanager
async def filming(frame_rate="200 Hz", **devices):
    """Yields the camera, and a function that returns its next frames' infos and mean counts."""
    camera = SimulatedCamera(shape=(32, 48), frame_rate=frame_rate)

    async def frames(count, revision=0):
        seen = []
        while len(seen) < count:
            with await trio.to_thread.run_sync(reader.take, count - len(seen), 10) as lease:
                seen += [
                    (info, lease[i][:-1].mean())
                    for i, info in enumerate(lease.infos)
                    if info.revision >= revision
                ]
        return seen

    with Ring(camera.shape, camera.dtype) as ring, ring.reader("test") as reader:
        camera.slots = ring
        async with open_rack({"camera": camera, **devices}):
            await camera.start()
            yield camera, frames


async def test_brightness_follows_laser_and_exposure():
    laser = SimulatedLaser()
    async with filming(laser=laser, bench=SimulatedBench(1, artefacts=STEADY)) as (camera, frames):

        async def brightness(exposure):
            receipt = await camera.exposure.set(exposure)
            while True:
                [(info, mean)] = await frames(1, receipt.revision)
                if info.time - info.exposure > receipt.time:
                    return mean

        assert await brightness("1 ms") < 2
        await laser.on()
        dim = await brightness("1 ms")
        assert await brightness("2 ms") == pytest.approx(2 * dim, rel=0.01)
        await laser.power.set("20 mW")
        assert await brightness("2 ms") == pytest.approx(4 * dim, rel=0.01)


async def test_a_new_exposure_applies_some_frames_late_and_frames_say_so():
    async with filming(bench=SimulatedBench(1, artefacts=STEADY)) as (camera, frames):
        await frames(1)
        receipt = await camera.exposure.set("3 ms")
        seen = await frames(1)
        while seen[-1][0].revision < receipt.revision:
            seen += await frames(1)
    *before, (info, mean) = seen
    assert len(before) >= 3 and {info.exposure for info, _ in before} == {0.001}
    assert info.exposure == 0.003 and mean == pytest.approx(3 * before[-1][1], rel=0.05)


async def test_devices_share_a_default_bench_where_the_rig_names_none():
    laser = SimulatedLaser()
    async with filming(laser=laser) as (_, frames):
        assert (await frames(1))[0][1] < 100
        await laser.on()
        while (await frames(1))[0][1] < 400:
            pass


@pytest.mark.parametrize(("concentration", "rate"), [(1e8, 5000), (1e9, 250), (0, 5000)])
async def test_landings_follow_flow_and_concentration(concentration, rate, monkeypatch):
    # Or a starved camera would skip ahead, past more landings than one frame takes.
    monkeypatch.setattr("stretto.devices.simulated.camera.BACKLOG", math.inf)
    bench, pump = SimulatedBench(seed=2), SimulatedPump()
    async with filming("1000 Hz", bench=bench, pump=pump) as (camera, frames):
        await bench.concentration.set(f"{concentration} 1/mL")
        await pump.rate.set(f"{rate} uL/min")
        await frames(20)
        assert await bench.truth() == []
        volume = await pump.dispense(f"{rate / 300} uL")
        stopped = camera.events.now()
        while (await frames(1))[0][0].time < stopped:
            pass
        expected = 1.3e-7 * concentration * volume.magnitude
        assert abs(len(await bench.truth()) - expected) <= 4 * expected**0.5


async def test_the_bath_lags_behind_its_setpoint(autojump_clock):
    bath = SimulatedBath(lag="60 s")
    async with open_rack({"bath": bath}):
        await bath.setpoint.set("31 degC")
        await trio.sleep(60)
        assert (await bath.temperature.get()).magnitude == pytest.approx(31 - 10 / math.e, abs=0.02)
        assert (await bath.wait_until_stable()).magnitude == pytest.approx(31, abs=0.1)


async def test_dropped_frames_leave_a_jump_in_the_numbers():
    bench = SimulatedBench()
    async with filming(bench=bench) as (_, frames):
        numbers = [(await frames(1))[0][0].number]
        await bench.drop_frames(7)
        while numbers[-1] < numbers[0] + len(numbers):
            numbers.append((await frames(1))[0][0].number)
    assert np.diff(numbers)[-1] == 8


@pytest.mark.parametrize(("fault", "message"), [("fails", "injected"), ("hangs", "no answer")])
async def test_an_injected_fault_lasts_until_it_is_taken_away(fault, message, autojump_clock):
    bench, laser = SimulatedBench(), SimulatedLaser()
    async with open_rack({"bench": bench, "laser": laser}):
        await bench.inject("laser", fault)
        with pytest.raises(DeviceError, match=f"laser.power: .*{message}"):
            await laser.power.set("5 mW")
        await bench.inject("laser", "none")
        await laser.on()
        assert laser.state.value == "on"


async def test_wrong_injections_are_refused_with_the_choices():
    bench = SimulatedBench()
    async with open_rack({"bench": bench, "pump": SimulatedPump()}):
        with pytest.raises(StrettoError, match="'pmup' is not one of 'pump'"):
            await bench.inject("pmup", "fails")
        with pytest.raises(StrettoError, match="'bubble'"):
            await bench.upset("bubbles")
        with pytest.raises(StrettoError, match="not a number of frames"):
            await bench.drop_frames(-1)


async def test_two_benches_are_refused():
    with pytest.raises(StrettoError, match="one and two"):
        async with open_rack(
            {"one": SimulatedBench(), "two": SimulatedBench(), "pump": SimulatedPump()}
        ):
            pass
