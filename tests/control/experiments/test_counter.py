import math
import threading

import msgspec
import numpy as np
import pyopencl as cl
import pytest
import trio
from stretto.acquisition.playback import PlaybackCamera
from stretto.acquisition.runs import open_run, tiff
from stretto.control.experiments import Counter, watchdog
from stretto.devices import DeviceError, LimitError, StateError
from stretto.devices.simulated import Artefacts, SimulatedBench, SimulatedMovie, SimulatedPump
from stretto.processing.landings import Detector, DetectorSettings


def same(found, true):
    near = math.hypot(found.x - true["x"], found.y - true["y"]) <= 4
    return near and abs(found.frame - true["frame"]) <= 10


async def start(rig):
    await rig.laser.on()
    await rig.pump.rate.set("60 uL/min")
    await rig.pump.start()


async def more_frames(rig, until, count):
    goal = rig.counter.tally.value.frames + count
    await until(lambda: rig.counter.tally.value.frames >= goal)


async def test_live_landings_are_the_true_ones_and_a_replay_gives_the_same(open_bench, until):
    async with open_bench(picture=True) as rig:
        await rig.laser.on()
        async with rig.counter.counting(all_states=True) as landings:
            await more_frames(rig, until, 150)
            await start(rig)
            for upset in (
                rig.bench.knock,
                lambda: rig.laser.power.set("23 mW"),
                lambda: rig.bench.drop_frames(5),
                lambda: rig.camera.exposure.set("2.1 ms"),
                rig.pump.stop,
            ):
                await more_frames(rig, until, 300)
                await upset()
            await more_frames(rig, until, 150)
        reports = [landing async for landing in landings]
        truth, tally = await rig.bench.truth(), await rig.counter.tally.get()

    run = open_run(rig.path)
    live = [landing for landing in reports if landing.state == "confirmed"]
    assert len(live) == tally.confirmed == len(run.landings)
    for id in {landing.id for landing in reports}:
        states = [landing.state for landing in reports if landing.id == id]
        assert states in (["provisional", "confirmed"], ["provisional", "withdrawn"])

    assert "change of laser.power" in run.intervals["cause"] and len(run.intervals) >= 4
    assert tally.lost >= 5 and 0.6 < tally.valid_frames / tally.frames < 0.95
    spoiled = run.intervals[["first", "last"]].tolist()
    visible = [p for p in truth if not any(a - 5 <= p["frame"] <= b + 5 for a, b in spoiled)]
    assert len(visible) > 15
    assert np.mean([any(same(found, true) for found in live) for true in visible]) > 0.85
    assert np.mean([any(same(found, true) for true in truth) for found in live]) > 0.9

    [counting] = run.countings
    settings = msgspec.convert(counting.settings, DetectorSettings)
    assert (settings.full_scale, settings.pixel_size) == (4095, (0.4, 0.4))
    assert len(counting.frames) == tally.frames
    with Detector(counting.shape, counting.dtype, settings) as detector:
        again = [one for batch in counting.batches(37) for one in detector.feed(batch).landings]
        again += detector.finish().landings
    assert [landing for landing in again if landing.state == "confirmed"] == live


async def test_a_protocol_can_stop_at_a_count_and_count_again(open_bench):
    async with open_bench(picture=True) as rig:
        await start(rig)
        seen = []
        for goal in (3, 6):
            async with rig.counter.counting(record=False) as landings:
                with pytest.raises(StateError, match="counting"):
                    await rig.counter.count("1 s")
                async for landing in landings:
                    seen.append(landing)
                    if len(seen) == goal:
                        break
            assert rig.counter.state.value == "idle" and rig.counter.confirmed.value >= 3
    assert {landing.state for landing in seen} == {"confirmed"}
    assert len({landing.id for landing in seen}) == 6
    run = open_run(rig.path)
    assert len(run.frames) == 0 and run.evidence(seen[-1].id).patch.size


async def test_counting_for_a_time_ends_by_itself_even_with_no_flow(open_bench):
    async with open_bench(counter=Counter(patience="0.2 s")) as rig:
        await rig.laser.on()
        with pytest.raises(LimitError, match="longer than 0 s"):
            await rig.counter.count("-1 s")
        began = trio.current_time()
        tally = await rig.counter.count("0.8 s")
        assert trio.current_time() - began >= 0.8
        assert tally.frames > 0 and tally.confirmed == 0


async def test_a_counting_with_no_valid_frame_says_why(open_bench):
    async with open_bench(picture=True) as rig:
        await rig.counter.count("0.001 s")
    [warning] = (event.data["message"] for event in rig.log if event.kind == "warning")
    assert warning.startswith("no frame could be counted (")
    assert (rig.path / "landings.png").exists()


async def test_dark_spots_are_counted_when_the_rig_says_so(open_bench):
    bench = SimulatedBench(seed=1, artefacts=Artefacts(polarity="dark"))
    async with open_bench(bench=bench, counter=Counter(polarity="dark")) as rig:
        await start(rig)
        async with rig.counter.counting() as landings:
            assert (await anext(aiter(landings))).contrast < 0


async def test_a_detector_that_stops_raises_in_the_protocol(open_bench):
    bench = SimulatedBench(1, "1e9 1/mL", Artefacts(polarity="dark", snr=(3, 5)))
    async with open_bench(bench=bench) as rig:
        await start(rig)
        with pytest.raises(DeviceError, match=r"counter: .*polarity"):
            await rig.counter.count("60 s")
        assert rig.counter.state.value == "idle"


@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        (lambda rig: rig.bench.inject("camera", "hangs"), "no frame has come from camera"),
        (lambda rig: rig.bench.inject("camera", "fails"), "camera failed: .*disconnected"),
        (lambda rig: rig.camera.stop(), "camera was stopped"),
        (lambda rig: rig.laser.off(), "laser has been off"),
        (lambda rig: rig.pump.rate.set("10 mL/min"), "pump failed: .*budget"),
        (lambda rig: rig.pump.stop(), "nothing is being pumped"),
        (lambda rig: rig.rack.make_safe(), "cut short"),
    ],
    ids=["silence", "unplugged", "stopped", "dark", "budget", "no flow", "made safe"],
)
async def test_the_loop_raises_rather_than_wait_for_ever(open_bench, until, mishap, message):
    devices = {"counter": Counter(patience="0.3 s"), "pump": SimulatedPump(budget="30 uL")}
    async with open_bench(bench=SimulatedBench(1, "0 1/mL"), **devices) as rig:
        await start(rig)
        with pytest.raises((DeviceError, StateError), match=message):
            async with rig.counter.counting() as landings:
                await more_frames(rig, until, 10)
                await mishap(rig)
                async for _ in landings:
                    pass
    assert open_run(rig.path).countings[0].tally.frames >= 10


async def test_a_failure_interrupts_a_protocol_that_waits_for_something_else(open_bench):
    async with open_bench(counter=Counter(blind_limit="0.5 s")) as rig:
        await rig.laser.on()
        with pytest.raises(DeviceError, match="no frame has been valid"):
            async with rig.counter.counting(), trio.open_nursery() as nursery:
                nursery.start_soon(rig.pump.dispense, "1 mL")
                while True:
                    await rig.laser.power.set(f"{24 + trio.current_time() % 1} mW")
                    await trio.sleep(0.005)
        assert rig.pump.state.value == "stopped"


async def test_an_opencl_device_that_fails_raises_and_the_frames_are_kept(
    open_bench, until, monkeypatch
):
    def lost(*_, **__):
        raise cl.RuntimeError("clEnqueueReadBuffer failed: OUT_OF_RESOURCES")

    async with open_bench() as rig:
        await start(rig)
        with pytest.raises(DeviceError, match=r"counter: the detector failed .*OUT_OF_RESOURCES"):
            async with rig.counter.counting():
                await more_frames(rig, until, 10)
                monkeypatch.setattr(cl, "enqueue_copy", lost)
                await trio.sleep_forever()
        assert rig.counter.state.value == "idle"
    assert open_run(rig.path).summary.recorded >= 10


async def test_a_detector_that_hangs_raises_and_is_left_behind(open_bench, monkeypatch):
    woken, feed = threading.Event(), Detector.feed
    monkeypatch.setattr(Detector, "feed", lambda *a: woken.wait(60) and feed(*a))
    monkeypatch.setattr(watchdog, "ANSWERING", 0.2)
    async with open_bench() as rig:
        await start(rig)
        with pytest.raises(DeviceError, match="the detector does not answer"):
            await rig.counter.count("60 s", record=False)
        woken.set()


async def test_a_disk_that_stalls_is_not_taken_for_a_dead_camera(open_bench, until, monkeypatch):
    disk, append = threading.Event(), tiff.StackWriter.append
    monkeypatch.setattr(tiff.StackWriter, "append", lambda *a: disk.wait(60) and append(*a))
    monkeypatch.setattr(watchdog, "frame_timeout", lambda _: 0.5)
    async with open_bench(slots=64) as rig:
        await rig.laser.on()
        async with rig.counter.counting():
            await until(lambda: (rig.ring.next_number or 0) > 400)
            assert rig.counter.tally.value.frames <= 32
            disk.set()
            await more_frames(rig, until, 10)
    assert "disk is too slow" in next(e for e in rig.log if e.kind == "warning").data["message"]


async def test_a_played_file_is_counted_whole_and_its_end_ends_the_loop(open_bench, tmp_path):
    movie = SimulatedMovie(300, landings=4, shape=(96, 256), artefacts=Artefacts(snr=(3, 5)))
    np.save(tmp_path / "movie.npy", list(movie))
    camera = PlaybackCamera(tmp_path / "movie.npy", frame_rate="1000 Hz")
    async with open_bench(camera=camera) as rig:
        await start(rig)
        assert await rig.exposure.tune() is None
        async with rig.counter.counting() as landings:
            found = [landing async for landing in landings]
        assert rig.counter.tally.value.frames == 300
        with pytest.raises(StateError, match="played its file to the end"):
            await rig.counter.count("1 s")
    assert len(found) == 4
    assert all(any(same(one, true._asdict()) for one in found) for true in movie.truth)
