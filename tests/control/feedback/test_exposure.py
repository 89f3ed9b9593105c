import itertools

import numpy as np
import pytest
import trio
from stretto.devices import StateError
from stretto.devices.simulated import Artefacts, SimulatedBench, SimulatedCamera


def exposures(rig):
    """The exposures that the camera was given, without repeats."""
    sets = [e.data["value"] for e in rig.log if (e.kind, e.source) == ("set", "camera.exposure")]
    return [value for value, _ in itertools.groupby(sets)]


async def brightest(rig):
    with rig.ring.reader("test") as reader, await trio.to_thread.run_sync(reader.take) as lease:
        return np.quantile(lease[0][:-1], 0.98) / 4095


@pytest.mark.parametrize(
    ("start", "lag", "black"), [("0.01 ms", 0, 400), ("0.01 ms", 12, 0), ("100 ms", 3, 100)]
)
async def test_it_settles_from_a_hundred_times_off_under_lag(open_bench, start, lag, black):
    camera = SimulatedCamera(shape=(96, 256), frame_rate="400 Hz", exposure=start, lag=lag)
    bench = SimulatedBench(seed=1, artefacts=Artefacts(black=black, specks=3))
    async with open_bench(camera=camera, bench=bench) as rig:
        await rig.laser.power.set("50 mW")
        await rig.laser.on()
        assert await rig.exposure.tune() == await camera.exposure.get()
        assert await brightest(rig) == pytest.approx(0.9, abs=0.05)
        steps = np.diff(exposures(rig))
        assert len(steps) <= 10
        assert np.count_nonzero(np.diff(steps > 0)) <= (start == "100 ms")


async def test_it_goes_on_following_the_light_and_freezes_in_the_dark(open_bench, until):
    async with open_bench() as rig:
        await rig.laser.on()
        before = (await rig.exposure.tune()).magnitude
        await rig.laser.off()
        await until(lambda: rig.exposure.state.value == "frozen")
        await rig.laser.power.set("50 mW")
        await trio.sleep(0.6)
        assert rig.camera.exposure.value == before
        await rig.laser.on()
        await until(lambda: rig.camera.exposure.value != before)
        await until(lambda: rig.exposure.state.value == "holding")
        assert rig.camera.exposure.value == pytest.approx(before / 2, rel=0.06)


async def test_tuning_straight_after_a_change_of_power_sees_the_new_light(open_bench):
    async with open_bench() as rig:
        await rig.laser.on()
        before = (await rig.exposure.tune()).magnitude
        await rig.laser.power.set("12.5 mW")
        assert (await rig.exposure.tune()).magnitude == pytest.approx(2 * before, rel=0.06)


async def test_while_counting_it_moves_only_for_a_large_change(open_bench, until):
    async with open_bench() as rig:
        await rig.laser.on()
        before = (await rig.exposure.tune()).magnitude
        async with rig.counter.counting():
            await rig.laser.power.set("22 mW")
            await until(lambda: rig.exposure.level.value < 0.85)
            await trio.sleep(0.6)
            assert rig.camera.exposure.value == before
            await rig.laser.power.set("12 mW")
            await until(lambda: rig.camera.exposure.value > 1.5 * before)


async def test_it_refuses_to_tune_in_the_dark(open_bench):
    async with open_bench() as rig:
        with pytest.raises(StateError, match=r"exposure\.tune: the laser is off"):
            await rig.exposure.tune()
        assert exposures(rig) == []


@pytest.mark.parametrize(
    ("limits", "remedy"), [(("0.1 ms", "1 ms"), "raise"), (("4 ms", "9 ms"), "lower")]
)
async def test_it_says_so_when_the_target_is_out_of_reach(open_bench, limits, remedy):
    async with open_bench() as rig:
        rig.camera.exposure.narrow(*limits)
        await rig.laser.on()
        with pytest.raises(StateError, match=f"out of reach.*{remedy} the laser's power"):
            await rig.exposure.tune()
        assert rig.exposure.state.value == "out of reach"
        assert not [event for event in rig.log if event.kind == "warning"]


async def test_losing_the_target_later_gives_one_warning(open_bench, until):
    async with open_bench() as rig:
        rig.camera.exposure.narrow("0.1 ms", "3 ms")
        await rig.laser.on()
        await rig.exposure.tune()
        await rig.laser.power.set("5 mW")
        await until(lambda: rig.exposure.state.value == "out of reach")
        await trio.sleep(0.5)
        [warning] = [event for event in rig.log if event.kind == "warning"]
        assert "out of reach" in warning.data["message"]


async def test_it_yields_to_an_exposure_set_by_hand(open_bench):
    async with open_bench() as rig:
        await rig.laser.on()
        await rig.exposure.tune()
        await rig.camera.exposure.set("0.5 ms")
        await trio.sleep(0.6)
        assert (rig.exposure.state.value, rig.camera.exposure.value) == ("idle", 0.5)
        assert (await rig.exposure.tune()).magnitude == pytest.approx(2, rel=0.1)
