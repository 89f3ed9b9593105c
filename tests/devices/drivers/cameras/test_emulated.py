"""The three drivers, on their libraries' own emulated cameras."""

import ctypes.util
import json
import math
import threading

import numpy as np
import pytest
import trio
from PIL import Image
from stretto.acquisition.ring import Ring
from stretto.acquisition.runs import open_run
from stretto.devices import DeviceError, LimitError, StateError, StrettoError
from stretto.devices.simulated import Artefacts, SimulatedMovie
from stretto.devices.testing import CONFORMANCE, Subject
from stretto.sessions import open_rig
from stretto.sessions.cli.commands.detect import detect

SMALL = {"region": (0, 0, 64, 48), "exposure": "1 ms"}


@pytest.fixture(params=["aravis", "basler", "micromanager"])
def table(request):
    rate = {} if request.param == "micromanager" else {"frame_rate": "100 Hz"}
    return request.getfixturevalue(request.param) | SMALL | rate


def play(folder, frames):
    """The keys with which pylon's emulator shows these 12-bit frames."""
    folder.mkdir()
    for n, frame in enumerate(frames):
        Image.fromarray(frame << 4).save(folder / f"{n:04}.png", compress_level=0)
    features = {"TestImageSelector": "Off", "ImageFileMode": "On", "ImageFilename": str(folder)}
    return {"pixel_format": "Mono12", "region": (0, 0, *frame.shape[::-1]), "features": features}


@pytest.mark.parametrize("check", CONFORMANCE)
def test_it_conforms(check, table, build):
    async def lend(camera):
        if table["driver"] == "micromanager" and not camera.slots:
            camera._core.setCircularBufferMemoryFootprint(1)  # 250 MB take seconds under load
        camera.slots = camera.slots or Ring(camera.shape, camera.dtype, 16, loans=camera.loans)

    if table["driver"] == "micromanager":
        table["properties"]["FastImage"] = 1  # drawing noise can hold up a stop under load
    values = {"exposure": ("2 ms", "3 ms")}
    check(Subject(lambda: build(table), values=values, prepare=lend, virtual=False))


async def test_frames_follow_the_keys_and_a_receipt(table, build, watch):
    camera = build(table, binning=2, pixel_size=("0.2 um", "0.3 um"))
    async with watch(camera) as seen:
        assert (camera.shape, camera.pixel_size) == ((48, 64), pytest.approx((0.4, 0.6)))
        assert (await camera.exposure.get()).magnitude == 10  # as the emulators start
        await camera.start()
        frames = await seen.frames(3)
        receipt = await camera.exposure.set("4 ms")
        while frames[-1][0].revision < receipt.revision:
            frames += await seen.frames(1)
        infos = [info for info, _ in frames]
        assert infos[0].exposure == pytest.approx(0.001)
        assert infos[-1].exposure == pytest.approx(0.004)
        assert all(math.isnan(i.exposure) == (i.disturbance == "change of exposure") for i in infos)
        assert np.all(np.diff([info.time for info in infos]) >= 0)
        assert 0 <= camera.events.now() - infos[-1].time < 10
        gain = await camera.gain.set(f"2 {camera.gain.unit}")
        assert gain.revision == receipt.revision + 1


async def test_a_stuck_viewer_never_stalls_the_camera_nor_sees_its_frames_change(
    table, build, watch
):
    camera = build(table)
    async with watch(camera, slots=camera.loans + 12, quota=2) as seen:
        viewer = seen.ring.reader("viewer", quota=10)
        await camera.start()
        await seen.until(lambda: (seen.ring.next_number or 0) > 10)
        lease = viewer.take()
        kept = lease.memory[lease.slots]
        for _ in range(2):  # It also keeps them through a restart.
            await seen.frames(25)
            await camera.stop()
            await camera.start()
        assert np.array_equal(lease.memory[lease.slots], kept)
        assert "overrun" in {gap.cause for gap in lease.gaps + viewer.close()}


async def test_pylon_is_not_starved_by_slots_that_it_never_had(basler, build, watch):
    camera = build(basler | SMALL)
    async with watch(camera, slots=20, quota=1) as seen:
        viewer = seen.ring.reader("viewer", quota=11)
        await camera.start()
        await seen.until(lambda: (seen.ring.next_number or 0) > 12)
        await camera.stop()
        await camera.start()  # with 8 slots; the viewer then lets go of its 11, and takes others
        await seen.frames(3)
        viewer.take().release()
        start = seen.ring.next_number
        await seen.until(lambda: seen.ring.next_number > start + 30)


@pytest.mark.parametrize("library", ["aravis", "basler"])
async def test_the_library_fills_the_ring_in_place_and_a_full_buffer_is_reported(
    library, request, build, watch
):
    camera = build(request.getfixturevalue(library), region=(0, 0, 64, 48), frame_rate="200 Hz")
    async with watch(camera, slots=32, quota=24) as seen:
        infos, freed = [], threading.Event()
        seen.ring.publish = lambda _, info: freed.wait(20) and infos.append(info)
        await camera.start()
        await seen.until(lambda: seen.ring.memory.any(axis=(1, 2)).all())  # with no Python running
        await trio.sleep(0.05)
        freed.set()
        await seen.until(lambda: len(infos) > 40)
        assert "full camera buffer" in [info.disturbance for info in infos]
        assert "buffers filled up" in seen.warnings()[0]


async def test_aravis_numbers_rise_through_the_counters_wrap(aravis, build, watch):
    camera = build(aravis | SMALL, frame_rate="500 Hz")
    async with watch(camera, slots=2000, quota=1500) as seen:
        await camera.start()
        assert [info.number for info, _ in await seen.frames(200)] == list(range(200))


async def test_pylon_takes_a_frame_for_each_software_trigger(basler, build, watch, tmp_path):
    pictures = [np.full((32, 40), n, np.uint16) for n in range(3)]
    camera = build(basler | play(tmp_path / "film", pictures), trigger="software")
    async with watch(camera) as seen:
        await camera.start()
        for n in range(3):
            await camera.exposure.set(f"{n + 1} ms")
            assert await camera.trigger() == n
            [(info, pixels)] = await seen.frames(1)
            assert (info.exposure, info.disturbance, pixels[0, 0]) == ((n + 1) / 1000, "", n)
        await trio.sleep(0.1)
        assert seen.ring.next_number == 3
        await camera.trigger()
        await camera.stop()
        await camera.start()
        assert await camera.trigger() == 4
        assert [pixels[0, 0] for _, pixels in await seen.frames(2)] == [0, 0]  # the film restarts


async def test_pylons_failed_frames_are_a_gap_and_unplugging_is_a_fault(basler, build, watch):
    camera = build(basler | SMALL)
    async with watch(camera) as seen:
        await camera.start()
        await seen.frames(1)
        emulator = camera._link.camera
        emulator.ForceFailedBufferCount.Value = 2
        emulator.ForceFailedBuffer.Execute()
        while not seen.gaps:
            await seen.frames(1)
        assert [(gap.last - gap.first + 1, gap.cause) for gap in seen.gaps] == [(2, "camera")]
        await seen.until(seen.warnings)
        assert "incomplete" in seen.warnings()[0]
        emulator.FirePnPCallback.Execute()
        await seen.until(lambda: camera.fault)
        assert "check its cable" in camera.fault


async def test_pylons_automation_goes_off_only_when_frames_are_needed(basler, build, watch):
    camera = build(basler | SMALL, features={"BlackLevel": 12})
    async with watch(camera):
        emulator = camera._link.camera
        emulator.ExposureAuto.Value = emulator.GainAuto.Value = "Continuous"
        emulator.Gamma.Value, emulator.TriggerMode.Value = 0.5, "On"
        await camera.exposure.get()
        assert (emulator.Gamma.Value, emulator.Width.Value) == (0.5, 1024)
        await camera.start()
        modes = emulator.ExposureAuto, emulator.GainAuto, emulator.TriggerMode, emulator.Gamma
        assert [mode.Value for mode in modes] == ["Off", "Off", "Off", 1]
        assert camera.black_level == 12


async def test_micromanager_reports_a_full_buffer_and_a_camera_that_stops(
    micromanager, build, watch
):
    micromanager["properties"]["FastImage"] = 1  # drawing noise is too slow to fill it under load
    camera = build(micromanager, exposure="1 ms", black_level=100)
    async with watch(camera, slots=40, quota=30) as seen:
        camera._core.setCircularBufferMemoryFootprint(1)  # two frames
        await camera.start()
        await seen.frames(1)
        with trio.fail_after(20):
            while not seen.gaps:
                with camera._library:
                    await trio.sleep(0.2)
                await seen.frames(2)
        assert seen.gaps[0].cause == "camera"
        with camera._library:
            camera._core.stopSequenceAcquisition()
        await seen.until(lambda: camera.fault)
        assert "has stopped" in camera.fault


async def test_micromanager_measures_the_black_level_and_the_rate(micromanager, build, watch):
    camera = build(micromanager, region=(0, 0, 64, 48))
    async with watch(camera) as seen:
        with pytest.raises(StateError, match="no rate to set"):
            await camera.frame_rate.set("10 Hz")
        await camera.start()
        await seen.frames(5)
        assert (camera.black_level, camera.full_scale) == (pytest.approx(100, abs=1.5), 4095)
        assert (await camera.exposure.get()).magnitude == 10
        assert 0 < (await camera.frame_rate.get()).magnitude < 150


@pytest.mark.parametrize(
    ("library", "keys", "complaint"),
    [
        ("aravis", {"serial": "7"}, "no camera has the serial '7'; there are '1'"),
        ("aravis", {"region": (0, 0, 4000, 10)}, "does not fit a sensor of 2048×2048"),
        ("aravis", {"features": {"Colour": 1}}, "has no Colour"),
        ("aravis", {"trigger": "Line9"}, "TriggerSource cannot be 'Line9', only .*Line0"),
        ("basler", {"pixel_format": "Mono12p"}, "It has Mono8, Mono10, Mono12, Mono16"),
        ("basler", {"binning": 8}, "BinningHorizontal cannot be 8, only 1 to 4"),
        ("basler", {"exposure": "1 h"}, "outside the limits"),
        ("basler", {"features": {"ReverseX": "yes"}}, "takes a value like False"),
        ("micromanager", {"adapter": "Demo"}, "has no adapter 'Demo'; it has DemoCamera"),
        ("micromanager", {"device": "DStage"}, "is not a camera"),
        ("micromanager", {"device": "Nothing"}, "Micro-Manager reports"),
        ("micromanager", {"properties": {"Mod": 1}}, "no property 'Mod', only .*Mode"),
        ("micromanager", {"properties": {"PixelType": "32bitRGB"}}, "only monochrome"),
        ("micromanager", {"frame_rate": "1 Hz"}, "has no frame_rate to set"),
    ],
)
async def test_a_key_that_cannot_hold_is_named(library, keys, complaint, request, build, watch):
    camera = build(request.getfixturevalue(library), **keys)
    with pytest.raises((DeviceError, LimitError), match=f"camera.*{complaint}"):
        async with watch(camera):
            await camera.start()


async def test_aravis_passes_over_a_feature_that_the_model_does_not_implement(aravis, build, watch):
    # One description serves a maker's whole family, so it lists features that a model lacks.
    xml = (
        b'<Float Name="Gain"><pIsImplemented>No</pIsImplemented><Value>3</Value></Float>',
        b'<Integer Name="No"><Value>0</Value></Integer>',
    )
    camera = build(aravis, **SMALL)
    reach, library = camera._reach, ctypes.CDLL(ctypes.util.find_library("aravis-0.8"))
    library.arv_device_get_genicam.restype = ctypes.c_void_p

    def reach_and_describe(where):
        link = reach(where)
        nodes = ctypes.c_void_p(library.arv_device_get_genicam(link._device))
        library.arv_gc_set_default_node_data(nodes, b"Gain", *xml, None)
        return link

    camera._reach = reach_and_describe
    async with watch(camera):
        assert (camera.gain.unit, camera.gain.value) == ("", 0)  # its GainRaw


async def test_a_frame_whose_number_pylon_calls_invalid_is_a_gap(basler, build, watch, monkeypatch):
    from pypylon import pylon

    true = pylon.GrabResult.GetBlockID
    monkeypatch.setattr(
        pylon.GrabResult, "GetBlockID", lambda result: {2: 2**64 - 1}.get(n := true(result), n)
    )
    async with watch(build(basler, **SMALL)) as seen:
        await seen.camera.start()
        numbers = [info.number for info, _ in await seen.frames(5)]
        assert numbers[-1] == 5 and len(seen.gaps) == 1


async def test_micromanager_may_empty_its_buffer_just_before_a_frame_is_taken(
    micromanager, build, watch
):
    camera = build(micromanager, **SMALL | {"exposure": "10 ms"})
    ask, emptied = camera._ask, []

    def overflow(function, *args):
        if function == "popNextImageMD" and not emptied:
            emptied.append(ask("clearCircularBuffer"))
        return ask(function, *args)

    camera._ask = overflow
    async with watch(camera) as seen:
        await camera.start()
        await seen.until(lambda: camera.fault or camera._published > 2)
        assert emptied and not camera.fault


async def test_micromanager_is_given_whole_numbers_as_its_choices_spell_them(
    micromanager, build, watch, monkeypatch
):
    # The demo camera's only whole number with a list of choices stands in for such a rate.
    monkeypatch.setattr("stretto.devices.drivers.micromanager._RATES", ["BitDepth"])
    async with watch(build(micromanager, **SMALL)) as seen:
        assert (await seen.camera.frame_rate.set("14 Hz")).value == "14 Hz"


def rig_file(folder, camera):
    """The simulated rig, with another camera."""
    lines = [f'[{name}]\ndriver = "simulated-{name}"' for name in ("laser", "pump", "bath")]
    lines.append("[camera]")
    for key, value in camera.items():
        pairs = value.items() if isinstance(value, dict) else [("", value)]
        lines += [f"{key}{'.' * bool(name)}{name} = {json.dumps(v)}" for name, v in pairs]
    (folder / "rig.toml").write_text("\n".join(lines))
    return folder / "rig.toml"


async def demo_loop(folder, camera, frames):
    """Tunes, counts and records, and checks that a new analysis agrees with the live one."""
    async with open_rig(rig_file(folder, camera), out=folder / "run") as rig:
        await rig.bath.setpoint.set("25 degC")
        await rig.laser.on()
        exposure = await rig.exposure.tune()
        await rig.exposure.stop()
        await rig.camera.stop()  # pylon's film then starts from its beginning
        await rig.pump.start()
        async with rig.counter.counting():
            while (await rig.counter.tally.get()).frames < frames:  # noqa: ASYNC110
                await trio.sleep(0.05)
        tally = await rig.counter.tally.get()
    if tally.valid_frames:
        detect(folder / "run", out=folder / "again.csv")
        assert (folder / "again.csv").read_text() == (folder / "run/detections.csv").read_text()
    else:  # Aravis's scrolling ramp may pass for a change of focus throughout.
        with pytest.raises(StrettoError, match="is fit for counting"):
            detect(folder / "run", out=folder / "again.csv")
    run = open_run(folder / "run")
    [counting] = run.countings
    assert (run.outcome, counting.recorded >= frames) == ("completed", True)
    assert run.summary
    return exposure, counting


async def test_the_demo_loop_finds_the_landings_that_pylon_plays(basler, tmp_path):
    look = Artefacts(black=600, snr=(4, 6))
    movie = SimulatedMovie(240, landings=4, shape=(96, 200), artefacts=look, light=0.83, seed=1)
    keys = play(tmp_path / "film", movie)
    keys["features"]["BlackLevel"] = 600
    _, counting = await demo_loop(tmp_path, basler | keys, 225)
    assert counting.settings["black_level"] == 600
    found = np.sort(np.genfromtxt(tmp_path / "again.csv", delimiter=",", names=True), order="x")
    found = found[found["frame"] < counting.span[0] + 230]  # The film then starts again.
    x, y, contrast = np.transpose(sorted((p.x, p.y, p.contrast) for p in movie.truth))
    assert np.hypot(found["x"] - x, found["y"] - y).max() < 1
    assert np.mean(found["contrast"] / contrast) == pytest.approx(1, abs=0.07)  # not 0.83


async def test_the_demo_loop_runs_on_aravis(aravis, tmp_path):
    keys = {"region": (0, 0, 256, 64), "pixel_format": "Mono16"}
    keys |= {"frame_rate": "400 Hz", "exposure": "5 ms"}
    exposure, counting = await demo_loop(tmp_path, aravis | keys, 100)
    assert exposure > "7 ms"
    assert counting.settings["full_scale"] == 65535


async def test_the_demo_loop_runs_on_micromanager(micromanager, tmp_path):
    micromanager["properties"]['"Photon Flux"'] = 2000
    keys = {"region": (0, 0, 128, 64), "exposure": "0.1 ms"}
    exposure, counting = await demo_loop(tmp_path, micromanager | keys, 200)
    assert exposure.magnitude == pytest.approx((0.9 * 4095 - 100) / 2000, rel=0.08)
    assert counting.settings["black_level"] == pytest.approx(100, abs=3)
    assert (counting.tally.confirmed, counting.tally.valid_frames > 100) == (0, True)
