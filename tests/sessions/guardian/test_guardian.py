"""Whichever processes are killed or hang, the instruments end safe, or the user is told."""

import os
import signal
import subprocess
import sys
import time
from contextlib import AsyncExitStack

import pytest
import trio
from safety import running
from server import STRETTO
from terminal import on_a_terminal

from ...devices.drivers.fluids.test_julabo import FakeJulabo

WAIT = "await trio.sleep_forever()"
PROGRAM = """
import os, pathlib, time, trio
from stretto.sessions import open_rig

async def main():
    async with open_rig("rig.toml", out="run") as rig:
        await rig.laser.on()
        await rig.pump.start()
        {}
        pathlib.Path("protocol.pid").write_text(str(os.getpid()))
        {}

trio.run(main)
"""
CLAMP = """
class Clamp(Device):
    @command(undo="release")
    async def grip(self):
        pathlib.Path(f"{self.name}.on").touch()

    @command()
    async def release(self):
        pathlib.Path(f"{self.name}.on").unlink()
"""
SLOW_DISK = """
from stretto.acquisition.runs import RunWriter

def close(*args, close=RunWriter.close):
    while pathlib.Path("slow-disk").exists():
        time.sleep(0.1)
    return close(*args)

RunWriter.close = close
"""
PAUSE = """
        while pathlib.Path("pause").exists():
            time.sleep(0.1)
        await rig.laser.on()"""
WITNESS = """
class Witness(Device):
    guarded = False

    async def connect(self):
        pathlib.Path("rig.pid").write_text(str(os.getpid()))
"""
METER = """
class Meter(Device):
    def __init__(self):
        super().__init__()
        self.gain = Setting(unit="dB", value=1.0)

    @command(timeout=600)
    async def take(self):
        while pathlib.Path("pause").exists():
            time.sleep(0.1)
"""
LOOPS = """
import os, pathlib, trio
from stretto.control.feedback import pid

def heating(bath, **options):
    limits = "10 degC", "80 degC"
    return pid(bath.temperature, bath.setpoint, "70 degC", kp=9, limits=limits, **options)

async def hot(bath):
    while await bath.setpoint.get() < "80 degC":
        await trio.sleep(0.1)

async def protocol(rig):
    async with heating(rig.bath, keep=True, every="1 h"), heating(rig.local, every="1 h"):
        async with heating(rig.kept, keep=True, every="1 h"):
            for bath in rig.bath, rig.local, rig.kept:
                await hot(bath)
        pathlib.Path("protocol.pid").write_text(str(os.getpid()))
        await trio.sleep_forever()
"""


class PatientJulabo(FakeJulabo):
    def answer(self, request):
        self.deaf_until = float("-inf")  # on a busy machine, it may get two requests at once
        return super().answer(request)


def add(file, text):
    file.write_text(f"{file.read_text()}\n{text}\n")


def program(lab, then=WAIT, first="pass"):
    (lab.folder / "program.py").write_text(PROGRAM.format(first, then))
    return lab.command("program.py", program=sys.executable)


def is_gone(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] in (b"", b"Z")


def by_the_guardian(lab):
    events = lab.run.events
    mine = [e for e in events if e["data"].get("caller") == "guardian"]
    assert [e["time"] for e in mine] and min(e["time"] for e in mine) > events[0]["time"]
    return [(e["kind"], e["source"]) for e in sorted(mine, key=lambda e: e["time"])]


def test_the_death_of_the_rig_is_made_good_with_the_rig_as_it_was(lab):
    add(lab.folder / "drivers.py", CLAMP)
    add(lab.folder / "rig.toml", '[a]\ndriver = "drivers:Clamp"\n[b]\ndriver = "drivers:Clamp"')
    steer = "pid(rig.pump.rate, rig.laser.power, '1 mL/min', kp='1 mW*min/mL')"
    opening = lab.OPENING.replace("await rig.pump", "await rig.a.grip(); await rig.pump")
    opening = opening.replace("    pathlib", f"    async with {steer}:\n        pathlib")
    lab.start("", opening=f"from stretto.control.feedback import pid\n{opening}        {WAIT}\n")
    lab.pid("protocol")
    assert lab.still_on() == ["a", "laser", "pump"]
    (lab.folder / "rig.toml").write_text("edited")
    (lab.folder / "drivers.py").write_text("edited")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGSTOP):
        os.kill(lab.pid("guardian"), number)
    lab.kill("rig")
    error = lab.ends(1, "crashed")
    assert "The rig's process died. The guardian made safe: laser, pump, a." in error
    assert "SIGKILL" in error and "DANGER" not in error
    assert (lab.out + error).count("The run is in") == 1 and "--resume" in lab.out
    *stops, last = by_the_guardian(lab)
    assert sorted(stops) == [("safe", "a"), ("safe", "laser"), ("safe", "pump")]
    assert last == ("set", "laser.power")
    assert "The guardian made safe" in lab.run.message


async def test_what_a_pid_loop_was_steering_is_put_back_or_named(lab):
    baths = {name: PatientJulabo() for name in ("bath", "local", "kept")}
    add(lab.folder / "drivers.py", WITNESS)
    async with AsyncExitStack() as stack:
        rig = '[witness]\ndriver = "drivers:Witness"\n'
        for name, fake in baths.items():
            fake.held["MODE_05"] = "1"
            port = await stack.enter_async_context(fake.plugged())
            rig += f'[{name}]\ndriver = "julabo"\nport = "{port}"\n'
        (lab.folder / "rig.toml").write_text(rig)
        await trio.to_thread.run_sync(lab.start(LOOPS, opening="").pid, "protocol")
        baths["local"].remote = False
        lab.kill("rig")
        assert await trio.to_thread.run_sync(lab.finish) == 3
    assert [fake.held["SP_00"] for fake in baths.values()] == ["20.00", "80.00", "80.00"]
    assert set(by_the_guardian(lab)) == {("set", "bath.setpoint"), ("unsafe", "local.setpoint")}
    for told in lab.err, lab.run.message:
        assert "The guardian put bath.setpoint back to 20.0 °C." in told
        assert told.count("local.setpoint MAY STILL BE AT A PID LOOP'S LAST OUTPUT") == 1
        assert "not under remote control" in told and "kept" not in told


@pytest.mark.parametrize(
    ("names", "status", "outcome", "says"),
    [
        ("guardian", 1, "failed", "The guardian's process died"),
        ("rig guardian protocol", 1, "crashed", "The guardian made safe: laser, pump."),
        ("command protocol rig", -9, "crashed", "The guardian made safe: laser, pump."),
        ("command protocol guardian", -9, "failed", ""),
    ],
)
def test_any_one_of_the_three_that_survives_makes_the_rig_safe(lab, names, status, outcome, says):
    lab.start(WAIT).kill(*names.split())
    assert says in lab.ends(status, outcome)


def test_what_the_guardian_cannot_reach_is_named_and_holds_up_nothing_else(lab):
    lab.start(WAIT).pid("protocol")
    (lab.folder / "laser.stuck").touch()
    lab.kill("rig")
    assert lab.finish() == 3
    assert lab.still_on() == ["laser"]
    assert lab.err.count("DANGER: LASER MAY STILL BE ON. It could not be made safe: stuck") == 1
    assert by_the_guardian(lab) == [("unsafe", "laser"), ("safe", "pump")]
    assert "LASER MAY STILL BE ON" in lab.run.message


def test_the_guardian_outwaits_a_port_that_is_held_and_goes_past_a_driver_that_blocks(lab):
    lab.start(WAIT).pid("protocol")
    (lab.folder / "laser.blocks").touch()
    (lab.folder / "pump.taken").touch()
    lab.kill("rig")
    lab.wait_for((lab.folder / "pump.refused").exists)
    (lab.folder / "pump.taken").unlink()
    lab.wait_for(lambda: lab.still_on() == ["laser"])
    (lab.folder / "laser.blocks").unlink()
    lab.ends(1, "crashed")


def test_a_hang_is_ended_after_ten_seconds_but_what_is_slow_asleep_or_idle_is_not(new_lab):
    # All at once, as each takes its ten seconds.
    names = "stopped", "alone", "asleep", "closing", "connecting", "holding", "idle"
    stopped, alone, asleep, closing, connecting, holding, idle = map(new_lab, names)
    add(closing.folder / "drivers.py", SLOW_DISK)
    add((meter := new_lab("meter")).folder / "drivers.py", METER)
    (meter.folder / "rig.toml").write_text('[meter]\ndriver = "drivers:Meter"')  # and no output
    waits = [closing.folder / "slow-disk", idle.folder / "pause", meter.folder / "pause"]
    for file in (*waits, connecting.folder / "blocks-connecting"):
        file.touch()
    began = time.monotonic()
    meter.start("async def protocol(rig): await rig.meter.take()", opening="")
    program(idle, PAUSE, "await rig.laser.off(); await rig.pump.stop()")
    program(holding, "import ctypes; ctypes.PyDLL(None).sleep(99)")
    for lab in (connecting, closing, stopped, alone, asleep):
        lab.start(WAIT)
    connecting.pid("rig")
    connecting.process.send_signal(signal.SIGINT)
    idle.pid("protocol")
    closing.kill("guardian")
    for lab in (stopped, alone, asleep, holding):
        lab.pid("protocol")
    sleepers = [asleep.pid("guardian"), asleep.pid("rig")]
    for pid in (*sleepers, stopped.pid("rig"), alone.pid("rig")):
        os.kill(pid, signal.SIGSTOP)
    alone.kill("guardian")
    try:
        assert "hung for 10 s, and was ended" in stopped.ends(1, "crashed")
        assert time.monotonic() - began > 10
        assert "must not block its loop" in holding.ends(-9, "crashed")
        alone.ends(1, "crashed")
        assert connecting.finish() == 1 and "A driver may block" in connecting.err
    finally:
        for file in (*waits, connecting.folder / "blocks-connecting"):
            file.unlink()
        for pid in sleepers:
            os.kill(pid, signal.SIGCONT)
            time.sleep(0.3)
    assert asleep.still_on() == ["laser", "pump"]
    asleep.process.terminate()
    asleep.ends(143, "interrupted")
    closing.ends(1, "failed")
    idle.ends(0, "completed")
    meter.ends(0, "completed")


def test_a_program_of_ones_own_is_guarded_even_if_it_has_forked(lab):
    (held := lab.folder / "held").touch()
    linger = "[time.sleep(0.1) for _ in iter(pathlib.Path('held').exists, False)]"
    fork = f"os.fork() or (os.setsid(), os.closerange(1, 3), {linger}, os._exit(0))"
    try:
        program(lab, first=fork).pid("protocol")
        os.killpg(lab.process.pid, signal.SIGKILL)
        assert "process died. The guardian made safe: laser, pump." in lab.ends(-9, "crashed")
    finally:
        held.unlink()


def test_the_guardian_goes_with_a_session_that_ends_well_and_loads_little(lab, from_scratch):
    (lab.folder / "drivers.py").write_text(
        (lab.folder / "drivers.py").read_text()
        + """
if "guardian" in sys.argv[0]:
    assert not [m for m in sys.modules if m.startswith(("stretto.control", "stretto.processing"))]
"""
    )
    assert program(lab, "pass").ends(0, "completed") == ""
    assert is_gone(lab.pid("guardian"))
    assert lab.pid("rig") == lab.process.pid  # nobody else has connected


def test_a_session_that_is_refused_one_instrument_stops_no_other(lab):
    (lab.folder / "laser.on").touch()
    (lab.folder / "pump.taken").touch()
    assert (lab.start("pass").finish(), lab.err) == (1, "Error: pump: it is another's\n")
    assert lab.still_on() == ["laser"]


def test_a_session_that_is_killed_before_it_has_the_rig_leaves_it_alone(lab):
    (lab.folder / "laser.on").touch()
    (lab.folder / "never-connects").touch()
    lab.start("pass").pid("guardian")
    os.kill(lab.pid("rig"), signal.SIGKILL)
    assert (lab.finish(), lab.err) == (1, "Error: the rig's process was ended by SIGKILL.\n")
    assert lab.still_on() == ["laser"]


def test_a_driver_that_the_guardian_cannot_load_stops_the_run_before_it_begins(lab):
    rig = lab.folder / "rig.toml"
    rig.write_text(rig.read_text().replace("drivers:FileLaser", "__main__:FileLaser"))
    (lab.folder / "program.py").write_text("from drivers import *\n" + PROGRAM.format("", ""))
    assert lab.command("program.py", program=sys.executable).finish() == 1
    assert "The guardian, a process of its own, cannot load the rig" in lab.err
    assert not (lab.folder / "run").exists()


@pytest.mark.parametrize("victim", [None, "rig"])
def test_a_closed_terminal_upsets_neither_the_rig_nor_the_guardian(lab, victim):
    (lab.folder / "talkative").touch()
    (lab.folder / "assay.py").write_text(f"{lab.OPENING}    {WAIT}")
    command = lab.STRETTO, "run", "assay.py", "--rig", "rig.toml", "--out", "run"
    lab.process, screen = on_a_terminal(command, cwd=lab.folder)
    lab.pid("protocol")
    guardian, rig = lab.pid("guardian"), lab.pid("rig")
    os.kill(rig, signal.SIGSTOP)
    screen.close()
    os.kill(rig, signal.SIGKILL if victim else signal.SIGCONT)
    assert lab.process.wait(60) == (1 if victim else 128 + signal.SIGHUP)
    assert lab.still_on() == []
    lab.wait_for(lambda: is_gone(guardian))
    assert lab.run.outcome == ("crashed" if victim else "interrupted")


def test_a_simulated_rig_has_no_guardian(lab, from_scratch):
    source = """
        import subprocess
        async def protocol(rig):
            await rig.laser.on()
            print(subprocess.check_output(["ps", "-e", "-o", "ppid=,pid="], text=True))
    """
    lab.start(source, opening="", rig=()).ends(0, "completed")
    rows = [row for line in lab.out.splitlines() if len(row := line.split()) == 2]
    children = {pid for parent, pid in rows if parent == str(lab.process.pid)}
    assert len(children) == 2
    assert sum(parent in children for parent, _ in rows) == 1  # which is ps


async def test_real_drivers_are_stopped_after_half_a_command_but_not_by_a_second_session(
    tmp_path, from_scratch
):
    async with running(tmp_path) as (laser, pump, pids):
        second = [STRETTO, "run", "assay.py", "--rig", "rig.toml"]
        refused = await trio.run_process(second, cwd=tmp_path, capture_stderr=True, check=False)
        assert refused.returncode == 1 and b"DANGER" not in refused.stderr
        assert laser.active and pump.active
        os.kill(pids["rig"], signal.SIGSTOP)
        await trio.sleep(0.1)
        laser.hear("p 0.5")
        os.kill(pids["rig"], signal.SIGKILL)
    assert not (laser.active or pump.active)
    assert laser.held["p?"] == 0.05
    assert pump.held["SAF"] == 0 and pump.alarm == ""  # it was not the dead-man timer
