"""A computer that sleeps or shuts down leaves nothing on. Models of logind and IOKit say so."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from jeepney import DBusAddress, HeaderFields, new_error, new_method_return, new_signal
from jeepney.io.blocking import open_dbus_connection

MANAGER = DBusAddress("/org/freedesktop/login1", interface="org.freedesktop.login1.Manager")
RINSE = """
    from stretto.control.protocols import rinse_after_fault
    await rinse_after_fault(rig.pump, "50 uL", rate="10 uL/min")
    pathlib.Path("ready.pid").write_text("1")
    await trio.sleep_forever()
"""
PROGRAM = """
import os, pathlib, trio
from stretto.sessions import open_rig

async def main():
    async with open_rig("rig.toml", out="run") as rig:
        await rig.laser.on()
        pathlib.Path("ready.pid").write_text(str(os.getpid()))
        await trio.sleep_forever()
    pathlib.Path("went.on").touch()

trio.run(main)
"""
AS_ON_A_MAC = """
import ctypes, importlib, sys
from unittest import mock
from stretto.sessions.system import power

with mock.patch("sys.platform", "darwin"):
    importlib.reload(power)
load = ctypes.CDLL
models = {
    "/System/Library/Frameworks/IOKit.framework/IOKit": "./iokit.so",
    "/System/Library/Frameworks/CoreFoundation.framework/CoreFoundation": "./iokit.so",
}
ctypes.CDLL = lambda name, *args, **options: load(models.get(name, name), *args, **options)
"""
LISTENER = """
import gc, os, queue
said, power._HOLD = queue.SimpleQueue(), 0
for os.environ["IOKIT_FAILS"] in "register", "source", "loop", "":
    power.before_going_down(lambda what: (gc.collect(), said.put(what)), said.put)
    print(said.get())
sys.stdin.read()
"""
CAN_SLEEP, WILL_SLEEP, WILL_NOT_SLEEP, HAS_WOKEN = "e0000270", "e0000280", "e0000290", "e0000300"


@pytest.fixture
def logind(lab, monkeypatch):
    if not shutil.which("dbus-daemon"):
        pytest.skip("needs dbus-daemon")
    address = f"unix:abstract=stretto-{lab.sockets.name}"
    command = ["dbus-daemon", "--session", "--print-address", f"--address={address}"]
    with contextlib.ExitStack() as stack:
        daemon = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        stack.callback(daemon.terminate)
        daemon.stdout.readline()
        monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", address)
        bus = stack.enter_context(open_dbus_connection(address, enable_fds=True))
        bus.bus_proxy.RequestName("org.freedesktop.login1")
        yield bus


def grant(logind, count, modes):
    """The locks that were asked for, each as a socket that ends when it is let go."""
    locks = {}
    while count:
        if (request := logind.receive(timeout=60)).header.fields[HeaderFields.member] == "Inhibit":
            count, (what, _, _, mode) = count - 1, request.body
            if mode not in modes:
                logind.send(new_error(request, "org.freedesktop.DBus.Error.AccessDenied"))
                continue
            locks[what, mode], theirs = socket.socketpair()
            with theirs:
                logind.send(new_method_return(request, "h", (theirs,)))
    return locks


def test_sleep_is_kept_off_or_else_ends_the_run_with_no_rinse(lab, logind):
    lab.start(RINSE)
    locks = grant(logind, 2, ["block", "delay"])
    lab.pid("ready")
    with locks["idle:sleep", "block"], locks["sleep:shutdown", "delay"] as delay:
        logind.send(new_signal(MANAGER, "PrepareForShutdown", "b", (False,)))  # called off
        logind.send(new_signal(MANAGER, "PrepareForSleep", "b", (True,)))
        assert delay.recv(1) == b""
        assert (lab.still_on(), lab.run.outcome) == ([], "interrupted")
    said = lab.ends(130, "interrupted")
    assert said == "Stopped by the computer, which goes to sleep. The rig is safe.\n"


@pytest.mark.parametrize("hangs", [False, True])
def test_a_shutdown_ends_a_program_that_may_not_block_it(lab, logind, hangs):
    (lab.folder / "program.py").write_text(PROGRAM)
    lab.command("program.py", program=sys.executable)
    with grant(logind, 2, ["delay"])["sleep:shutdown", "delay"] as delay:
        os.kill(lab.pid("ready"), signal.SIGSTOP if hangs else signal.SIGCONT)
        logind.send(new_signal(MANAGER, "PrepareForShutdown", "b", (True,)))
        assert delay.recv(1) == b""
        assert lab.still_on() == []
    if hangs:
        assert "since the computer shuts down. The guardian made safe" in lab.ends(-9, "crashed")
    else:
        assert "Stopped by the computer, which shuts down." in lab.ends(1, "interrupted")


@pytest.fixture
def iokit(lab):
    """Sends notices, each with its number."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    source = Path(__file__).with_name("iokit.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", lab.folder / "iokit.so", source], check=True)
    os.mkfifo(lab.folder / "notices")
    (lab.folder / "answers").touch()
    with (lab.folder / "notices").open("r+b", buffering=0) as notices:
        yield lambda *lines: notices.write("".join(f"{line}\n" for line in lines).encode())


def test_a_closed_lid_on_a_mac_is_held_up_until_the_program_has_ended(lab, iokit):
    (lab.folder / "sitecustomize.py").write_text(AS_ON_A_MAC + "power._HOLD = 1000")
    for_the_guardian = "import os; os.environ['PYTHONPATH'] = os.getcwd()"
    (lab.folder / "program.py").write_text(for_the_guardian + PROGRAM)
    lab.command("program.py", program=sys.executable).pid("ready")
    iokit(f"{WILL_SLEEP} 1")
    assert "Stopped by the computer, which goes to sleep." in lab.ends(1, "interrupted")
    assert (lab.folder / "answers").read_text() == ""


def test_a_mac_is_refused_idle_sleep_and_each_failure_to_listen_is_told(lab, iokit):
    iokit(f"{CAN_SLEEP} 0", f"{WILL_NOT_SLEEP} 1", f"{WILL_SLEEP} 7edcba9880000002")
    iokit(f"{HAS_WOKEN} 3", f"{CAN_SLEEP} 80000004")
    command, answers = [sys.executable, "-c", AS_ON_A_MAC + LISTENER], lab.folder / "answers"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=lab.folder, text=True, **pipes) as process:
        lab.wait_for(lambda: "80000004" in answers.read_text() or process.poll() is not None)
        *warnings, heard = process.communicate()[0].splitlines()
    assert answers.read_text() == "cancel 0\nallow 7edcba9880000002\ncancel 80000004\n"
    assert (heard, len(warnings)) == ("goes to sleep", 3)
    assert all("will stay on" in warning and "IOKit" in warning for warning in warnings)
