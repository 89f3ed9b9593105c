"""What no emulator shows, on a model of a camera that each test steps by hand."""

import math
import queue
import threading
from collections import deque

import numpy as np
import pytest
import trio
import trio.testing
from stretto.acquisition.runs import RunWriter
from stretto.control.experiments import Counter
from stretto.control.feedback import ExposureLoop
from stretto.devices import DeviceError, LimitError, StateError, StrettoError
from stretto.devices.drivers.cameras.genicam import GenICamCamera
from stretto.devices.drivers.cameras.packing import FORMATS
from stretto.devices.drivers.cameras.stamps import Arrival


class Model(GenICamCamera):
    """Its own link and queue. A pixel reads the exposure in µs, `delay` frames late."""

    def __init__(self, held=None, delay=0, step=1, **keys):
        super().__init__(**keys)
        self.held = {
            "DeviceModelName": "Model",
            "Width": 4,
            "Height": 2,
            "OffsetX": 0,
            "OffsetY": 0,
            "BinningHorizontal": 1,
            "BinningVertical": 1,
            "PixelFormat": "Mono12",
            "ExposureTime": 1000.0,
            "ExposureAuto": "Continuous",
            "TriggerMode": "Off",
            "TriggerSource": "Line1",
        } | (held or {})
        self.written, self.step, self.plugged, self.units = [], step, True, {}
        self.inside = deque([1000.0] * delay)
        self.empty, self.filled, self.counter = deque(), queue.Queue(), 0

    def expose(self, counter=None, payload=None, complete=True, clock=0.0):
        self.counter = self.counter + 1 if counter is None else counter
        self.inside.append(self.held["ExposureTime"])
        slot, buffer = self.empty.popleft()
        level = min(self.inside.popleft() + self.held.get("BlackLevel", 0), 4095)
        if payload:
            buffer[: len(payload)] = list(payload)
        elif complete:
            buffer.view("u2")[:] = level
        self.filled.put(Arrival(slot, self.counter if complete else None, clock))

    def _reach(self, where):
        return Link(self)


class Link:
    def __init__(self, model):
        self.model, self.held = model, model.held

    def get(self, feature):
        held = self.held
        return held.get(
            feature, 2 * held["Width"] * held["Height"] if "Payload" in feature else None
        )

    def set(self, feature, value):
        self.model.written.append(feature)
        if feature == "ExposureTime":
            value = float(max(round(value / self.model.step), 1) * self.model.step)
        if feature != "Stubborn":
            self.held[feature] = value

    def bounds(self, feature):
        return {"ExposureTime": (10, 1e6, 0), "Width": (2, 64, 2)}.get(feature, (0, 1000, 1))

    def unit(self, feature):
        return self.model.units.get(feature, "")

    def choices(self, feature):
        return (
            [self.held[feature]] if feature == "PixelFormat" else self.held.get(f"{feature}s", [])
        )

    def execute(self, feature):
        self.model.expose()

    def answers(self):
        return self.model.plugged

    def queue(self):
        self.model.empty.clear()
        return self

    def push(self, slot, buffer):
        self.model.empty.append((slot, buffer))

    def depth(self):
        return len(self.model.empty) + self.model.filled.qsize()

    def start(self):
        pass

    def pop(self, seconds):
        try:
            return self.model.filled.get(timeout=seconds)._replace(
                waiting=self.model.filled.qsize()
            )
        except queue.Empty:
            return None

    def close(self, reachable=True):
        pass


@pytest.fixture
def start():
    async def start(seen):
        await seen.camera.start()
        await seen.until(lambda: seen.camera._flowing)

    return start


async def test_connecting_writes_nothing_yet_knows_what_the_frames_will_be(watch):
    held = {"Width": 62, "Height": 20, "OffsetX": 8, "GammaEnable": True, "Gamma": 0.7}
    camera = Model(held, binning=2, exposure="2 ms", pixel_size=("1 um", "1 um"))
    async with watch(camera) as seen:
        await camera.exposure.get()
        assert (camera.written, camera.shape, camera.pixel_size) == ([], (10, 30), (2, 2))
        await camera.start()
        wanted = {"Width": 30, "OffsetX": 4, "ExposureAuto": "Off", "GammaEnable": False}
        assert wanted.items() <= camera.held.items()
        [prepared] = [event.data for event in seen.log if event.kind == "prepared"]
        assert wanted.items() <= prepared["changed"].items()
        assert camera.exposure.value == 2


@pytest.mark.parametrize("delay", [0, 1, 4])
async def test_no_frame_claims_an_exposure_that_it_did_not_have(delay, watch, start):
    camera, frames = Model(delay=delay), []
    async with watch(camera, slots=400, quota=300) as seen:
        await start(seen)
        for n, burst in enumerate([0, 1, 12, 2, 0, 30, 12]):
            for _ in range(burst):  # These are still on their way as the exposure is set.
                camera.expose()
            receipt = await camera.exposure.set(f"{1100 + 100 * n} us")
        while not frames or frames[-1][0].revision < receipt.revision:
            camera.expose()
            frames += await seen.frames(camera.counter - len(frames))
    for info, pixels in frames:
        assert info.disturbance or info.exposure == pytest.approx(pixels[0, 0] / 1e6)
        assert bool(info.disturbance) == math.isnan(info.exposure)
        assert pixels[0, 0] >= 1000 + 100 * info.revision


@pytest.mark.parametrize(
    ("counters", "numbers"),
    [
        ([65534, 65535, 1, 2], [0, 1, 2, 3]),
        ([65534, 2], [0, 3]),
        ([65534, 0, 1], [0, 2, 3]),
        ([2**32 - 1, 0, 3], [0, 1, 4]),
        ([2**40, 2**40 + 70_000], [0, 70_000]),
        ([0, 0, 0], [0, 1, 2]),  # It has no counter.
        ([500, 1, 2], [0, 2, 3]),  # It was reset.
        ([7, None, None, 10, 11], [0, 3, 4]),
        ([0, None, 0], [0, 2]),
    ],
)
async def test_numbers_rise_by_what_was_exposed(counters, numbers, watch, start):
    camera = Model()
    async with watch(camera) as seen:
        await start(seen)
        for counter in counters:
            camera.expose(counter, complete=counter is not None)
        frames = await seen.frames(len(numbers))
        assert [info.number for info, _ in frames] == numbers
        assert all(pixels[0, 0] == 1000 for _, pixels in frames)
        assert sum(gap.last - gap.first + 1 for gap in seen.gaps) + len(numbers) == numbers[-1] + 1


async def test_frames_that_come_late_keep_the_cameras_spacing(watch, start):
    camera = Model()
    async with watch(camera) as seen:
        await start(seen)
        camera.expose(clock=900.0)
        [(first, _)] = await seen.frames(1)
        await trio.sleep(0.1)
        for n in (1, 2, 3):
            camera.expose(clock=900 + n / 100)
        times = [info.time - first.time for info, _ in await seen.frames(3)]
        assert times == pytest.approx([0.01, 0.02, 0.03], abs=1e-4)


@pytest.mark.parametrize(
    ("name", "vector", "pixels"),
    [
        ("Mono12p", "BC3A12", [0xABC, 0x123]),
        ("Mono12Packed", "AB3C12", [0xABC, 0x123]),
        ("Mono10p", "0123456789", [0x301, 0x148, 0x274, 0x225]),
        ("Mono10Packed", "AB2112", [0x2AD, 0x04A]),
        ("Mono12", "BC0A2301", [0xABC, 0x123]),
    ],
)
@pytest.mark.parametrize("spare", [0, 99])
async def test_packed_pixels_are_unpacked(name, vector, pixels, spare, watch, start):
    size = math.ceil(15 / len(pixels) * len(vector) / 2)  # The last group is not whole.
    camera = Model({"PixelFormat": name, "Width": 5, "Height": 3, "PayloadSize": size + spare})
    async with watch(camera) as seen:
        await start(seen)
        camera.expose(payload=(bytes.fromhex(vector) * 8)[:size])
        [(_, frame)] = await seen.frames(1)
        assert frame.ravel().tolist() == (pixels * 8)[:15]
        assert camera.full_scale == 2 ** int(name[4:6]) - 1


@pytest.mark.parametrize("bits", [10, 12])
def test_a_large_frame_is_unpacked_over_its_own_payload(bits):
    wanted = np.random.default_rng(0).integers(0, 2**bits, (301, 503))
    stream = (wanted.reshape(-1, 1) >> np.arange(bits) & 1).astype(np.uint8)
    packed, pixels = np.packbits(stream, bitorder="little"), np.zeros(wanted.shape, np.uint16)
    payload = pixels.reshape(-1).view(np.uint8)[: packed.size]
    payload[:] = packed
    FORMATS[f"Mono{bits}p"].unpack(payload, pixels)
    assert np.array_equal(pixels, wanted)


@pytest.mark.parametrize(
    ("held", "unit", "keys", "level", "left"),
    [
        ({"BlackLevel": 64.0}, "DN", {}, 64, 64),
        ({"BlackLevel": 2.0}, "%", {}, 81.9, 2),
        ({"BlackLevelRaw": 32}, "", {}, 0, 0),
        ({"BlackLevelRaw": 32}, "", {"black_level": 8}, 8, 32),
    ],
)
async def test_the_black_level_is_known_in_counts(held, unit, keys, level, left, watch):
    camera, [feature] = Model(held, **keys), held
    camera.units[feature] = unit
    async with watch(camera):
        await camera.start()
        assert (camera.black_level, camera.held[feature]) == (pytest.approx(level), left)


@pytest.mark.parametrize(("stated", "unit"), [("dB", "dB"), ("", ""), ("x", "")])
async def test_a_gain_is_in_decibels_only_if_the_camera_says_so(stated, unit, watch):
    camera = Model({"Gain": 1.0})
    camera.units["Gain"] = stated
    async with watch(camera):
        assert camera.gain.unit == unit


async def test_a_rate_that_the_camera_takes_but_cannot_reach_is_an_error(watch):
    rates = {"AcquisitionFrameRate": 20.0, "BslResultingAcquisitionFrameRate": 160.0}
    async with watch(camera := Model(rates | {"AcquisitionFrameRateEnable": False})):
        assert await camera.frame_rate.get() == "160 Hz"
        await camera.frame_rate.set("100 Hz")
        with pytest.raises(DeviceError, match="is now 160 Hz"):
            await camera.frame_rate.set("500 Hz")


async def test_skipped_pixels_count_in_the_pixel_size_and_any_frame_trigger_serves(watch):
    kinds = ["AcquisitionStart", "ExposureStart", "ReadOutStart"]
    held = {"DecimationVertical": 2, "TriggerSelector": kinds[0], "TriggerSelectors": kinds}
    async with watch(camera := Model(held, trigger="Line1", pixel_size=("1 um", "1 um"))):
        await camera.start()
        assert (camera.pixel_size, camera.held["TriggerSelector"]) == ((1, 2), "ExposureStart")


async def test_a_format_whose_bytes_the_model_swaps_is_refused(watch):
    camera = Model({"DeviceModelName": "Blackfly BFLY-PGE-31S4M", "PixelFormat": "Mono16"})
    with pytest.raises(DeviceError, match="Mono16 cannot be used"):
        async with watch(camera):
            pass


async def test_a_value_that_does_not_hold_is_an_error(watch):
    camera = Model({"Stubborn": 1}, features={"Stubborn": 2})
    async with watch(camera):
        with pytest.raises(DeviceError, match="Stubborn was set to 2, but is now 1"):
            await camera.start()
    camera = Model(step=500)
    async with watch(camera):
        camera.exposure.narrow("0 ms", "5 ms")
        with pytest.raises(DeviceError, match=r"set to 1.4 ms, but is now 1.5 ms"):
            await camera.exposure.set("1.4 ms")
        await camera.exposure.set("2 ms")
        with pytest.raises(LimitError, match=r"0.01 ms to 5 ms"):
            await camera.exposure.set("6 ms")


@pytest.mark.parametrize(
    "keys",
    [
        {"address": "camera.example"},
        {"address": "127.0.0.1", "emulated": True},
        {"pixel_format": "RGB8"},
        {"region": (0, 0, 0, 8)},
        {"binning": 0},
        {"black_level": -1},
        {"lag": -1},
        {"features": {"Width": 8}},
        {"features": {"Gamma": 0.5}},
        {"trigger": "Line1", "trigger_timeout": "0 s"},
    ],
)
def test_a_senseless_key_is_refused_at_once(keys):
    with pytest.raises(StrettoError):
        Model(**keys)


async def test_a_camera_that_waits_for_its_trigger_is_still_missed_when_unplugged(watch, start):
    camera = Model(trigger="Line1")
    async with watch(camera) as seen:
        await start(seen)
        with pytest.raises(StateError, match='needs trigger = "software"'):
            await camera.trigger()
        camera.plugged = False
        await seen.until(lambda: camera.fault)
        assert "is gone" in camera.fault
        assert seen.ring.unclaimed == 42 and len(seen.ring.borrow()) == 200


async def test_a_library_that_is_slow_to_stop_is_no_fault_and_the_last_stop_holds(
    watch, start, monkeypatch
):
    camera, exposed = Model(), threading.Event()
    monkeypatch.setattr(Link, "close", lambda *_: exposed.wait(60))
    monkeypatch.setattr("stretto.devices.drivers.cameras.streaming._STOPPING", 0.01)
    async with watch(camera) as seen:
        await start(seen)
        await camera.stop()
        assert camera.state.value == "idle"
        async with trio.open_nursery() as nursery:
            nursery.start_soon(camera.start)
            await trio.testing.wait_all_tasks_blocked()
            await seen.rack.make_safe()
            exposed.set()
        assert (camera.state.value, seen.rack.unsafe) == ("idle", {})
        await start(seen)
        camera.expose()
        assert len(await seen.frames(1)) == 1


async def test_tuning_triggers_its_own_frames_and_copes_with_coarse_steps_and_black(watch):
    held = {"Width": 32, "Height": 32, "BlackLevel": 1000.0, "ExposureTime": 70.0}
    camera, loop = Model(held, step=70, trigger="software"), ExposureLoop()
    camera.units["BlackLevel"] = "DN"
    async with watch(camera) as seen:
        loop.attach(camera, seen.ring)
        await seen.rack.add({"exposure": loop})
        exposure = await loop.tune()
        assert exposure.to("us").magnitude + 1000 == pytest.approx(0.9 * 4095, rel=0.025)
        assert camera.written.count("ExposureTime") <= 3


async def test_counting_waits_for_a_trigger_for_as_long_as_the_rig_file_allows(
    watch, tmp_path, monkeypatch
):
    async def quick_tick(analysis, at_most):
        await trio.sleep(0.001)
        return 1.0  # what it stands for

    monkeypatch.setattr("stretto.control.experiments.analysis.Analysis.tick", quick_tick)
    camera = Model({"Width": 32, "Height": 32}, trigger="Line1", trigger_timeout="5 min")
    counter = Counter()
    async with watch(camera) as seen:
        with RunWriter(tmp_path / "run") as run:
            counter.attach(camera, seen.ring, run)
            await seen.rack.add({"counter": counter})
            with pytest.raises(DeviceError, match="for 304 s; check its trigger"):
                await counter.count("1 h")
