import os
import sys
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from subprocess import PIPE

import pytest
import trio
from stretto.devices import DeviceError
from stretto.devices.testing import FakeInstrument
from stretto.devices.transports import SerialLine

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs ptys and /proc")


class Acme(FakeInstrument):
    def answer(self, request):
        return "ACME" if request == "id?" else request


@asynccontextmanager
async def opened(port, **options):
    line = SerialLine(port, probe=("id?", "ACME"), timeout=10, **options)
    try:
        await line.open(lambda: line.query("id?"))
        yield line
    finally:
        await line.close()


@asynccontextmanager
async def bridge():
    """A serial server on loopback. It drops the connection that says "bye" for the first time."""
    dropped = []

    async def serve(stream):
        pending = b""
        async for data in stream:
            *requests, pending = (pending + data).split(b"\r")
            for request in requests:
                if request == b"bye" and not dropped:
                    return dropped.append(stream)
                await stream.send_all(Acme().answer(request.decode()).encode() + b"\r\n")

    async with trio.open_nursery() as nursery:
        (listener,) = await nursery.start(partial(trio.serve_tcp, serve, 0, host="127.0.0.1"))
        yield f"socket://127.0.0.1:{listener.socket.getsockname()[1]}"
        nursery.cancel_scope.cancel()


# It leaves a forked child and a spawned one, which both last until their input ends.
HOLDER = """
import os, subprocess, sys, trio
from stretto.devices.transports import SerialLine
async def main():
    line = SerialLine(sys.argv[1], probe=("id?", "ACME"), timeout=10)
    await line.open(lambda: line.query("id?"))
    subprocess.Popen(["cat"], close_fds=False)
    if not os.fork():
        print(flush=True)
        sys.stdin.read()
        os._exit(0)
    await trio.sleep(60)
trio.run(main)
"""


@pytest.mark.parametrize("url", [False, True])
async def test_a_second_session_is_told_the_holder_whose_children_hold_nothing(url, tmp_path):
    async with bridge() if url else Acme().plugged() as port:
        alias = port
        if not url:
            Path(alias := str(tmp_path / "by-id")).symlink_to(port)  # noqa: ASYNC240
        command = [sys.executable, "-c", HOLDER, port]
        holder = await trio.lowlevel.open_process(command, stdin=PIPE, stdout=PIPE)
        try:
            await holder.stdout.receive_some()
            with pytest.raises(DeviceError, match=rf"in use by process {holder.pid} \(.*python"):
                async with opened(alias):
                    pass
            holder.kill()
            await holder.wait()
            async with opened(alias) as line:
                assert await line.query("free") == "free"
        finally:
            holder.kill()
            await holder.stdin.aclose()
            await holder.stdout.aclose()


async def test_a_link_to_a_port_that_this_process_holds_is_refused(tmp_path):
    async with Acme().plugged() as port, opened(port):
        (alias := tmp_path / "by-id").symlink_to(port)
        with pytest.raises(DeviceError, match="in use by another device"):
            async with opened(str(alias)):
                pass


async def test_a_pty_opens_again_and_again_at_7e1_and_leaks_nothing():
    async with Acme().plugged() as port:
        descriptors = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
        for _ in range(3):
            async with opened(port, baud=4800, bits="7E1") as line:
                assert await line.query("a") == "a"
        assert len(os.listdir("/proc/self/fd")) <= descriptors  # noqa: PTH208


async def test_a_cable_pulled_during_an_exchange_is_an_error_and_can_be_put_back():
    async def pull():
        while "b" not in fake.heard:  # noqa: ASYNC110
            await trio.sleep(0.001)
        fake.unplug()

    async with (fake := Acme()).plugged() as port, opened(port) as line:
        fake.fault("missing")
        async with trio.open_nursery() as nursery:
            nursery.start_soon(pull)
            with pytest.raises(DeviceError, match=r"broke off.*may have been carried out"):
                await line.command("b")
        with pytest.raises(DeviceError, match=r"cannot open.*check the cable"):
            await line.query("c")
        fake.plug()
        assert await line.query("d") == "d"
        assert fake.heard.count("b") == 1


async def test_a_url_is_served_by_a_thread_and_reconnects():
    async with bridge() as port, opened(port) as line:
        assert [await line.query(word) for word in ("a", "bye", "c")] == ["a", "bye", "c"]


@pytest.mark.parametrize("port", ["nonsense://x", "/dev/null"])
async def test_what_is_no_port_gets_one_clear_error(port):
    with pytest.raises(DeviceError, match=f"cannot open {port}"):
        async with opened(port):
            pass
