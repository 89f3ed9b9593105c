"""Autofocus and the angle, on the simulated bench with real frames and kernels."""

import runpy
from pathlib import Path

import pytest
from stretto.acquisition.runs import open_run
from stretto.control.scans import autofocus, scan, set_angle, sweep
from stretto.devices import StrettoError
from stretto.devices.simulated import optics
from stretto.sessions import open_rig

EXAMPLES = Path(__file__).parents[3] / "examples"
RIG = """
bench = {driver = "simulated-bench", seed = 3, focus = "13.4 um", resonance = "1.8 deg"}
camera = {driver = "simulated-camera", shape = [96, 160], frame_rate = "400 Hz"}
laser.driver = "simulated-laser"
stage.driver = "simulated-stage"
angle = {driver = "simulated-stage", moves = "angle"}
"""


@pytest.fixture
def rig_file(tmp_path):
    (tmp_path / "rig.toml").write_text(RIG)
    return tmp_path / "rig.toml"


async def test_the_examples_find_the_focus_and_the_flank(rig_file, tmp_path):
    async with open_rig(rig_file, out=tmp_path / "run") as rig:
        for example in ("autofocus", "set_angle"):
            await runpy.run_path(str(EXAMPLES / f"{example}.py"))["protocol"](rig)
        assert float(await rig.stage.position.get()) == pytest.approx(13.4, abs=1)
        below = 1.8 - float(await rig.angle.position.get())
        assert below > 0
        assert optics.brightness(below) / optics.brightness(7.8) == pytest.approx(0.3, abs=0.02)
    focus, angle = open_run(tmp_path / "run").scans
    assert (focus.name, angle.name, angle.outcome) == ("autofocus", "set_angle", "completed")
    assert len(set(focus["stage.position"].values)) == focus.points <= 40


async def test_searches_that_find_nothing_go_back_and_say_why(rig_file, tmp_path):
    async with open_rig(rig_file, out=tmp_path / "run") as rig:
        stage, angle = rig.stage.position, rig.angle.position
        with pytest.raises(StrettoError, match="dark"):
            await autofocus(stage, "5 um", points=5)
        await rig.laser.power.set("20 mW")
        await rig.laser.on()
        with pytest.raises(StrettoError, match=r"upper end is sharpest|no place is clearly"):
            await autofocus(stage, "9 um", points=9)
        with pytest.raises(StrettoError, match="does not level off"):
            await set_angle(angle, "0 deg", "3 deg", points=7, average=1)
        with pytest.raises(StrettoError, match="falls only to"):
            await set_angle(angle, "-1 deg", "0 deg", points=5, average=1)
        assert float(await stage.get()) == float(await angle.get()) == 0


async def test_each_point_shows_its_own_settings_while_tuning_waits(rig_file, tmp_path):
    async with open_rig(rig_file, out=tmp_path / "run") as rig:
        await rig.laser.power.set("20 mW")
        await rig.laser.on()
        await rig.exposure.tune()
        read = [rig.image.brightness, rig.camera.exposure]
        powers = sweep(rig.laser.power, ["2 mW", "10 mW", "1 mW"])
        data = await scan(powers, read=read, settle="0.15 s")
        assert len(set(data["camera.exposure"].values)) == 1
        exposures = sweep(rig.camera.exposure, ["0.3 ms", "1.2 ms"])
        data = await scan(powers, exposures, read=rig.image.brightness)
        response = data["image.brightness"] / data["laser.power"] / data["camera.exposure"]
        assert response.values == pytest.approx(float(response.mean()), rel=0.05)
        assert await rig.exposure.state.get() != "idle"
