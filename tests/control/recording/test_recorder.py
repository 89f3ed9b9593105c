import numpy as np
import pytest
from stretto.acquisition.runs import open_run
from stretto.control.protocols import together
from stretto.control.recording.track import Sample, place_at
from stretto.devices import StrettoError
from stretto.sessions import open_rig

RIG = """
camera = { driver = "simulated-camera", shape = [32, 32], frame_rate = "200 Hz" }
stage = { driver = "simulated-stage" }
"""


async def test_frames_are_kept_with_a_moving_stage_s_positions_and_nothing_is_counted(tmp_path):
    (tmp_path / "rig.toml").write_text(RIG)
    async with open_rig(tmp_path / "rig.toml", out=tmp_path / "run") as rig:
        await together(
            rig.recorder.record(30, "sweep", ["stage.position"]), rig.stage.position.set("250 um")
        )
        with pytest.raises(StrettoError, match="not a number"):
            await rig.recorder.record(3, positions=["stage.state"])
    run = open_run(tmp_path / "run")
    (recording,) = run.recordings
    table = recording.positions("stage.position")
    assert (recording.label, recording.outcome, run.frames.shape[0]) == ("sweep", "completed", 30)
    assert np.diff(table["value"]).min() > -1 and 0 < table["value"][-1] <= 250
    assert not run.countings and not (run.path / "landings.png").exists()


def test_a_place_follows_an_acceleration_and_distrusts_a_slow_answer():
    samples = [Sample(n / 100, 0.0001, 500 * (n / 100) ** 2) for n in range(10)]
    assert place_at(samples, 0.045).value == pytest.approx(500 * 0.045**2)
    samples[4] = Sample(0.04, 0.009, 500 * 0.048**2)
    assert place_at(samples, 0.045).value == pytest.approx(500 * 0.045**2, abs=0.005)
