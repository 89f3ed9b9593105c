"""The near end of a link that test_offloading.py cuts and mends whenever this asks."""

import os
import sys
import time
from pathlib import Path

import numpy as np
import parts
import pytest
import trio
from stretto.acquisition import Batch
from stretto.devices import FrameInfo, UnsafeError
from stretto.sessions import offload, open_rig

address = sys.argv[1]
os.environ["WEAKNESS"] = "0.03"
results, numbers, news = [], [], []


def feed(running, count):
    fresh = range(len(numbers), len(numbers) + count)
    numbers.extend(fresh)
    stack = np.array([parts.picture(number) for number in fresh])
    results.extend(running.feed(Batch(stack, range(count), [FrameInfo(n) for n in fresh])))


def feed_until_offloaded(running):
    while running.cut is None:
        time.sleep(0.1)
        feed(running, 2)


with offload(parts.graph, address, report=news.append).start(parts.SHAPE, "u2") as running:
    running.set(gain=3)
    feed(running, 21)
    feed_until_offloaded(running)
    input("cut\n")
    feed(running, 8)
    assert running.cut is None and "without its server" in news[-1]
    input("mend\n")
    feed_until_offloaded(running)
    feed(running, 10)
    results += running.finish()

os.environ["WEAKNESS"] = "0"
expected = parts.graph.run(np.array([parts.picture(number) for number in numbers]), gain=3)
for ours, theirs in zip(results, expected, strict=True):
    assert (ours.info.number, ours.keys()) == (theirs.info.number, theirs.keys())
    for name in ours:
        np.testing.assert_allclose(ours[name], theirs[name], 1e-5, err_msg=str(ours.info))


tables = {"lamp": "remote-laser", "camera": "remote-camera"}
text = (f'[{n}]\ndriver = "{d}"\nserver = "{address}"\n' for n, d in tables.items())
Path("near.toml").write_text("".join(text))


async def lose_a_laser():
    async with open_rig("near.toml", out="near") as rig:
        await rig.lamp.on()
        async with rig.frames.follow() as frames:
            await rig.camera.start()
            pixels, info, _ = await anext(frames)
        assert np.array_equal(pixels, parts.picture(info.number))
        await trio.to_thread.run_sync(input, "cut\n")
        await trio.sleep_forever()


with pytest.raises(UnsafeError, match=r"LAMP.*the server undoes"):
    trio.run(lose_a_laser)
input("mend once safe\n")
