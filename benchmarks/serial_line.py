"""What the serial line adds to an exchange, how a rig connects, and how soon a stop goes out.

The instruments are processes or threads of their own, on ptys.
"""

import multiprocessing
import os
import statistics
import threading
import time
import tty

import serial
import trio
from stretto.devices import load_units, open_rack
from stretto.devices.drivers.cobolt import Cobolt

REPLIES = {b"sn?": b"7863", b"gmlp?": b"600.0", b"l?": b"0", b"l0": b"OK", b"pa?": b"0.0250"}
SLOW_START = {b"sn?": 0.25, b"l?": 0.5}  # the serial number is asked twice


def instrument(near, delays, stop_delays=None):
    """A Cobolt that takes `delays[request]` s, and notes how soon after a reply a stop came."""
    pending, replied = b"", 0.0
    while True:
        *requests, pending = (pending + os.read(near, 256)).split(b"\r")
        for request in requests:
            if request == b"l0" and stop_delays:
                stop_delays.put(time.perf_counter() - replied)
            if request in delays:
                time.sleep(delays[request])
            replied = time.perf_counter()
            os.write(near, REPLIES.get(request, b"Syntax error") + b"\r\n")


def plug(runner, *arguments):
    near, far = os.openpty()
    tty.setraw(far)
    runner(target=instrument, args=(near, *arguments), daemon=True).start()
    return os.ttyname(far)


async def exchange(port, rounds=10, count=500):
    """Median µs of a query. The contenders take turns, so that all meet the same load."""
    times = {"bare pyserial": [], "pyserial's read_until": [], "laser.output.get()": []}
    bare, until, ours = times.values()
    for _ in range(rounds):
        with serial.Serial(port, timeout=1) as line:
            for _ in range(count):
                began = time.perf_counter()
                line.write(b"pa?\r")
                float(line.read(8))  # the fastest it can be: the reply's length is known
                middle = time.perf_counter()
                line.write(b"pa?\r")
                float(line.read_until(b"\r\n"))
                bare.append(middle - began)
                until.append(time.perf_counter() - middle)
        async with open_rack({"laser": (laser := Cobolt(port))}):
            for _ in range(count):
                began = time.perf_counter()
                await laser.output.get()
                ours.append(time.perf_counter() - began)
    medians = {name: 1e6 * statistics.median(samples) for name, samples in times.items()}
    for name, median in medians.items():
        print(f"{name}: {median:.0f} µs")
    added = medians["laser.output.get()"] - medians["bare pyserial"]
    print(f"Added to an exchange, gate and units included: {added:.0f} µs (target: under 200)")


async def connect(count=20):
    lasers = {f"laser{n}": Cobolt(plug(threading.Thread, SLOW_START)) for n in range(count)}
    began = time.perf_counter()
    async with open_rack(lasers):
        together = time.perf_counter() - began
    began = time.perf_counter()
    async with open_rack({"laser": Cobolt(plug(threading.Thread, SLOW_START))}):
        alone = time.perf_counter() - began
    print(
        f"Connecting: one takes {alone:.2f} s, and {count} take {together:.2f} s (target: about 1)"
    )


async def stop(port, stop_delays, count=100, queued=20):
    delays = []
    async with open_rack({"laser": (laser := Cobolt(port))}):
        for _ in range(count):
            async with trio.open_nursery() as nursery:
                for _ in range(queued):
                    nursery.start_soon(laser.output.get)
                await trio.sleep(0.005)
                await laser.off()
                assert len(nursery.child_tasks) >= queued // 2, "the stop did not go ahead"
                nursery.cancel_scope.cancel()
            delays.append(1e3 * stop_delays.get())
    print(
        f"A stop ahead of {queued} queries is on the wire {statistics.median(delays):.2f} ms after "
        f"the reply in flight, and {max(delays):.2f} ms at worst in {count} (target: under 10)"
    )


if __name__ == "__main__":
    load_units()
    fork = multiprocessing.get_context("fork")
    queue = fork.SimpleQueue()
    quick, slow = plug(fork.Process, {}), plug(fork.Process, {b"pa?": 0.02}, queue)
    trio.run(exchange, quick)
    trio.run(connect)
    trio.run(stop, slow, queue)
