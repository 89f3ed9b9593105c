from contextlib import AsyncExitStack

import msgspec
import numpy as np
import pytest
import trio
from stretto.devices import AccessError, LimitError, StrettoError
from stretto.sessions import blocking, open_rig
from stretto.sessions.relay.port import Way
from stretto.sessions.relay.shrinking import shrink
from stretto.sessions.remote import Keyring


async def some(frames, count):
    return [await anext(frames) for _ in range(count)]


def accounted(frames):
    """The numbers of the frames and of their gaps, in the order in which they were reported."""
    spans = (s for f in frames for s in (*f.gaps, (f.info.number, f.info.number)))
    return [number for span in spans for number in range(span[0], span[1] + 1)]


def unbroken(numbers):
    return numbers == list(range(numbers[0], numbers[-1] + 1))


def test_binning_gives_rounded_means_that_do_not_overflow():
    pixels = np.full((5, 7), 65535, np.uint16)
    pixels[1:3, 1:3] = [[1, 2], [2, 2]]
    assert shrink(pixels, (1, 1, 5, 4), 2).tolist() == [[2, 65535], [65535, 65535]]
    assert shrink(np.array([[1, 2], [2, 2]], np.float32), None, 2).tolist() == [[1.75]]


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize(
    "options", [{}, {"compress": True, "region": (3, 5, 41, 20)}, {"binning": 3, "latest": True}]
)
async def test_the_ring_and_the_network_give_the_same(pc, parts, shared, options):
    async with pc.connect() as rig:
        await rig.camera.start()
        async with rig.frames.follow(rig.camera, shared=shared, **options) as frames:
            got = await some(frames, 55)
            assert frames.shared == shared
    for pixels, info, _ in got:
        whole = parts.picture(info.number)
        assert np.array_equal(
            pixels, shrink(whole, options.get("region"), options.get("binning", 1))
        )
        assert info[1:4] == (info.number / 100, 0.001, 7)
        assert (pixels.shape, pixels.flags.writeable) == (frames.shape, False)
    assert unbroken(accounted(got))
    assert "camera" in {gap.cause for frame in got for gap in frame.gaps}


async def test_frames_in_the_ring_are_not_copied_and_can_still_be_collected(tmp_path, parts):
    rig_file = tmp_path / "rig.toml"
    rig_file.write_text('[camera]\ndriver = "parts:Numbered"\n')
    async with open_rig(rig_file, out=tmp_path / "run") as rig:
        await rig.camera.start()
        async with rig.frames.follow(latest=True) as frames:
            got = await some(frames, 8)
        assert [frame.pixels.flags.owndata for frame in got] == [False] * 2 + [True] * 6
        with pytest.raises(StrettoError, match="closed"):
            await anext(frames)


async def test_the_loop_ends_with_a_film(pc):
    async with (
        pc.connect() as rig,
        rig.frames.follow("film") as near,
        rig.frames.follow("film", shared=False) as far,
    ):
        await rig.film.start()
        for frames in near, far:
            assert accounted([frame async for frame in frames]) == list(range(120))


async def test_a_stalled_client_gets_a_gap_and_holds_up_nobody(pc):
    async with pc.connect() as rig, AsyncExitStack() as stack:
        stalled = [
            await stack.enter_async_context(rig.frames.follow("flood", shared=shared))
            for shared in (True, False)
        ]
        async with rig.frames.follow("flood", shared=False, region=(0, 0, 4, 4)) as lively:
            await rig.flood.start()
            async for _ in lively:
                pass
        for frames in stalled:
            async for _ in frames:
                pass
            assert frames.delivered + frames.missed == lively.delivered + lively.missed == 4000
            assert frames.missed > 700  # 64 MiB and a window hold 3,234


async def test_followers_past_their_share_of_the_ring_are_sent_copies(pc):
    async with pc.connect() as rig, AsyncExitStack() as stack:
        streams = [await stack.enter_async_context(rig.frames.follow()) for _ in range(12)]
        assert sum(frames.reader.quota for frames in streams if frames.shared) <= 4096 // 8
        assert not streams[-1].shared


async def test_revoking_a_key_ends_its_frames(pc):
    async with pc.connect() as owner:
        await owner.camera.start()
        with pytest.raises(StrettoError, match="revoked"):
            async with pc.connect("ann", "watch") as rig, rig.frames.follow(shared=False) as frames:
                await anext(frames)
                Keyring(pc.keys).revoke("ann")
                async for _ in frames:
                    pass


async def test_latest_runs_an_idle_camera_only_for_who_may_control(pc):
    async with pc.connect("bob", "watch") as rig:
        with pytest.raises(AccessError, match="only watch"):
            await rig.frames.latest("eye")
    async with pc.connect() as rig:
        assert (await rig.frames.latest("eye")).shape == (48, 64)
        assert await rig.eye.state.get() == "idle"


@pytest.mark.parametrize(
    "options",
    [{"region": (100, 0, 64, 8)}, {"region": "all"}, {"region": (0, 0, 1.5, 2)}, {"binning": 0}],
)
async def test_what_does_not_fit_the_frames_is_refused(pc, options):
    async with pc.connect() as rig:
        with pytest.raises(LimitError, match=next(iter(options))):
            async with rig.frames.follow(**options):
                pass


def test_the_blocking_interface_has_the_same_call(pc, parts, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", pc.env["XDG_CONFIG_HOME"])
    with blocking.connect(pc.address) as rig:
        rig.camera.start()
        with rig.frames.follow(shared=False) as frames:
            frame = frames.next()
    assert np.array_equal(frame.pixels, parts.picture(frame.info.number))


@pytest.mark.parametrize("clear", [False, True])
async def test_only_a_ticket_gets_frames_and_only_while_it_holds(
    pc, new_camera_pc, tmp_path, clear
):
    async with AsyncExitStack() as stack:
        server = stack.enter_context(new_camera_pc(tmp_path, "--clear-frames")) if clear else pc
        rig = await stack.enter_async_context(server.connect())
        await rig.camera.start()
        async with rig._link.stream("frames", "follow", (), {"shared": False}) as offers:
            given = (await anext(offers)).way
            assert bool(given.key) != clear
            forged = msgspec.structs.replace(given, ticket=bytes(16))
            stranger, holder, second = ways = [Way(way, 1 << 24) for way in (forged, given, given)]
            for way in ways:
                stack.callback(way.close)
            stranger.send([b"\x02"])
            holder.send([b"not a number"])
            holder.send([b"\x02"])
            assert holder.receive(30)
            assert len(holder.receive(30)) > 1
            second.send([b"\x09"])
            with pytest.raises(StrettoError):
                second.receive(30)
        holder.send([b"\x09"])
        await trio.sleep(0.1)
        assert (stranger.receive(0), holder.receive(0)) == (None, None)
