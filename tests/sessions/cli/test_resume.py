import os
import signal
import sys
from pathlib import Path

import pytest
from stretto.devices import StrettoError
from stretto.sessions.loading.protocol_file import ProtocolFile
from stretto.sessions.loading.resume import Past, Resumption

ASSAY = """
import pathlib, time, trio
from stretto.control.protocols import sheet, step
from stretto.devices import Quantity

@step("Dose {row[name]}")
async def dose(rig, row):
    print("running", row["name"])
    pathlib.Path(row["name"]).touch()
    return await rig.pump.dispense(row["volume"]), row["name"]

async def protocol(rig, samples: pathlib.Path, power: str = "5 mW"):
    await rig.laser.power.set(power)
    await rig.laser.on()
    await rig.pump.dispense("0.01 uL")
    await trio.sleep(3600 * pathlib.Path("A").exists())  # only a resume would wait
    results = [await dose(rig, row) for row in sheet(samples)]
    assert all(type(r) is tuple and type(r[0]) is Quantity for r in results)
    print("finished with", await rig.laser.power.get(), await rig.laser.state.get())
"""
SHEET = "name,volume\nA,0.02 uL\nB,500 uL\nC,400 uL\nD,0.03 uL\n"


def resume(lab, answers, *options):
    (lab.folder / "answers").write_text(answers)
    return lab.command(
        "-c",
        'exec "$0" "$@" <answers',
        lab.STRETTO,
        "run",
        "--resume",
        "run",
        *options,
        program="sh",
    )


def sent(lab):
    events = lab.run.events_of("command")
    return [e.data["arguments"]["volume"] for e in events if e.source == "pump.dispense"]


def kill_in_the_dose(lab, name, *victims):
    lab.wait_for(lambda: (lab.folder / name).exists() and "pump" in lab.still_on())
    for victim in victims:
        os.kill(victim(), signal.SIGKILL)
    lab.finish()


def test_a_run_goes_on_after_two_kills_and_gives_no_dose_twice(lab, monkeypatch):
    (lab.folder / "samples.csv").write_text(SHEET)
    lab.start(ASSAY, "--samples", "samples.csv", opening="")
    kill_in_the_dose(lab, "B", lambda: lab.pid("rig"))
    assert lab.run.outcome == "crashed"
    assert f'stretto run --resume "{lab.folder.resolve() / "run"}"' in lab.out

    monkeypatch.setattr(sys, "path", sys.path[:])
    earlier, arguments = Past.of(lab.run.path), {"samples": Path("samples.csv"), "power": "5 mW"}
    for name in ("samples.csv", "assay.py"):
        before = (file := lab.folder / name).read_text()
        file.write_text(before + "\n")
        with pytest.raises(StrettoError, match=f"{name} has changed"):
            earlier.check(ProtocolFile(lab.folder / "assay.py"), arguments)
        file.write_text(before)
    with pytest.raises(StrettoError, match="other arguments"):
        earlier.check(ProtocolFile(lab.folder / "assay.py"), arguments | {"power": "6 mW"})
    with pytest.raises(StrettoError, match="the run used rig"):
        Resumption(lab.run.path).enter(None, Path("other.toml"))

    assert "Not resumed: the answer was no." in resume(lab, "no\n").ends(1, "failed")
    assert Past.of(lab.run.path).preface() == earlier.preface()

    resume(lab, "yes\nskip\n")
    kill_in_the_dose(lab, "C", lambda: lab.process.pid)
    assert "running A" not in lab.out
    assert "the rig died" in lab.err

    resume(lab, "yes\n0.04 uL\n").ends(0, "completed")
    assert "running B" not in lab.out
    assert "finished with 5.0 mW on" in lab.out
    assert sent(lab) == ["0.01 uL", "0.02 uL", "500 uL", "400 uL", "0.04 uL", "0.03 uL"]


def test_ctrl_z_pauses_a_protocol_that_blocks_and_its_death_is_followed_by_undo_and_rinse(lab):
    body = """
    from stretto.control.protocols import rinse_after_fault
    await rinse_after_fault(rig.pump, "0.05 uL", rate="60 uL/min")
    pathlib.Path("blocked.pid").write_text(str(os.getpid()))
    ctypes.PyDLL(None).sleep(100)
    """
    blocked = lab.start(body).pid("blocked")
    for still_on in ([], ["laser", "pump"]):
        os.killpg(lab.process.pid, signal.SIGTSTP)
        lab.wait_for(lambda: lab.still_on() == still_on)  # noqa: B023
    os.kill(blocked, signal.SIGKILL)
    assert "protocol's process died" in lab.ends(1, "failed")
    undone = [e["source"] for e in lab.run.events if e["data"].get("caller") == "undo"]
    assert undone == ["laser.off", "pump.stop"]
    assert sent(lab) == ["0.05 uL"]


def test_the_temperature_ramp_counts_at_each_temperature(lab):
    example = Path(__file__).parents[3] / "examples" / "temperature_ramp.py"
    lab.command("run", example, "--points", 2, "--volume", "2 uL", "--out", "run")
    lab.ends(0, "completed")
    titles = [event.data["title"] for event in lab.run.events_of("step end")]
    assert titles[-2:] == ["Ramp to 24.0 °C", "Count at 24.0 °C"]
    assert f"24.0 °C: {lab.run.countings[1].tally.confirmed} landings" in lab.out
