"""GigE Vision on the wire. It broadcasts, so the tests run in a network namespace of their own."""

import contextlib
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import trio
from namespaces import alone
from stretto.devices import DeviceError

FAKE = "arv-fake-gv-camera-0.8"
GIGE = {"driver": "aravis", "address": "127.0.0.1", "region": (0, 0, 256, 32)}


def test_in_a_namespace(aravis):
    if not shutil.which(FAKE):
        pytest.skip("Aravis's tools are not installed")
    inner = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    inner += ["-n", "0", "-o", "python_functions=isolated_"]  # They share one port.
    done = subprocess.run([*alone(), *inner], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(autouse=True)
def only_loopback(request):
    if request.node.name.startswith("isolated_"):
        assert len(Path("/proc/net/route").read_text().splitlines()) <= 1


@contextlib.asynccontextmanager
async def fake_camera(*options):
    with subprocess.Popen([FAKE, "-i", "127.0.0.1", "-s", "GV01", *options]) as process:  # noqa: ASYNC220
        try:
            with trio.fail_after(20):
                while "0100007F:0F74" not in await trio.Path("/proc/net/udp").read_text():  # noqa: ASYNC110
                    await trio.sleep(0.01)
            yield process
        finally:
            process.kill()


def datagrams_sent():
    names, counts = (
        x.split() for x in Path("/proc/net/snmp").read_text().splitlines() if "Udp:" in x
    )
    return int(counts[names.index("OutDatagrams")])


@pytest.mark.parametrize("library", ["aravis", "basler"])
async def isolated_the_network_is_left_alone_by_default(library, request, build, watch):
    table, before = request.getfixturevalue(library), datagrams_sent()
    with pytest.raises(DeviceError, match=r"no camera was found.*`search_network = true`"):
        async with watch(build(table, emulated=False)):
            pass
    async with watch(build(table, region=(0, 0, 64, 64))) as seen:
        await seen.camera.start()
        await seen.frames(1)
    assert datagrams_sent() == before


async def isolated_a_search_finds_the_camera_when_asked_for(build, watch):
    camera, before = build({"driver": "aravis"}, search_network=True), datagrams_sent()
    async with fake_camera(), watch(camera):
        assert camera.identity == "Aravis Fake GV01"
        assert await camera.alarms() == []
        assert datagrams_sent() > before


async def isolated_lost_packets_give_gaps_and_never_a_stale_image(build, watch):
    camera = build(GIGE, frame_rate="400 Hz", exposure="10 ms")
    async with fake_camera("-r", "20"), watch(camera, slots=1000, quota=900) as seen:
        await camera.start()
        frames = await seen.frames(160)  # past the counter's wrap
        assert seen.gaps and "incomplete" in seen.warnings()[0]
    # The emulator draws a ramp, which moves by one for each frame.
    rows, columns = np.indices(camera.shape)
    first, start = frames[0][0].number, int(frames[0][1][0, 0])
    for info, pixels in frames:
        assert np.array_equal(pixels, (rows + columns + start + info.number - first) % 255)


async def isolated_a_software_trigger_gives_one_frame(build, watch):
    camera = build(GIGE, trigger="software")
    async with fake_camera(), watch(camera) as seen:
        await camera.start()
        assert [await camera.trigger() for _ in range(3)] == [0, 1, 2]
        await trio.sleep(0.1)
        assert seen.ring.next_number == 3


async def isolated_a_camera_that_vanishes_is_a_fault_but_no_danger(build, watch):
    camera = build(GIGE)
    async with fake_camera() as process, watch(camera) as seen:
        await camera.start()
        await seen.frames(1)
        process.kill()
        await trio.sleep(0.6)
        await seen.rack.make_safe()
        await seen.until(lambda: camera.fault)
        assert "cable" in camera.fault
        assert not seen.rack.unsafe
