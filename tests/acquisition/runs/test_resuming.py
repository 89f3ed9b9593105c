import csv
import shutil

import pytest
from stretto.acquisition import Findings, FrameInfo, Landing, Measurement, StrettoError, Tally
from stretto.acquisition.ring import Ring
from stretto.acquisition.runs import RunWriter, Span, open_run
from stretto.devices import Event


def measure(writer, label, frames, start, ended):
    """Landings in `frames`, and a measurement of the frames from 2 to 7."""
    with Ring((4, 4), "uint8") as ring, writer.counting(ring, {"pixel_size": (1, 2)}) as counting:
        ring.publish(ring.lend()[0], FrameInfo(0, start))
        numbered = enumerate(frames, writer.next_id)
        landings = [Landing(id, "confirmed", frame, 1, 2, 0.02, 9, 2) for id, frame in numbered]
        counting.add(Findings(Tally(10), landings))
    plan = Measurement(writer.next_measurement(), label, "sample", {"note": "@x;=y"}, ended)
    writer.measurement(plan, [Span(plan.id, counting.id, 2, 7, start, 50, 5, 0.5, 1e6)])


def table(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def crashed(tmp_path):
    """A folder as it stands at a crash, and the writer that it was copied from."""
    with RunWriter(tmp_path / "live", protocol="mine") as writer:
        for number, kind in enumerate(["step", "set", "dose"]):
            writer.event(Event(number, 100.0 * number, kind, "job", {"n": number}))
        measure(writer, "=1+1", [1, 2, 7, 8], 150, "unfinished")
        writer.sync()
        yield shutil.copytree(writer.path, tmp_path / "crashed"), writer


def test_a_resumed_run_keeps_all_and_numbers_on(crashed):
    path, _ = crashed
    with RunWriter(path, resume=True, protocol="other") as writer:
        run = open_run(path)
        number, time = run.continuation
        assert (run.outcome, number) == ("running", 3) and time > 200
        writer.event(Event(number, time, "step", "job", {"n": 3}))
        measure(writer, "Müller", [3], time, "count")

    assert (run.outcome, run.metadata["protocol"]) == ("completed", "mine")
    assert run.metadata["resumed"][0]["outcome"] == "crashed"
    assert [event.data["n"] for event in run.events_of("dose", "step")] == [0, 2, 3]
    assert run.landings[["id", "counting", "measurement"]].tolist() == [
        *[(0, 1, 0), (1, 1, 1), (2, 1, 1), (3, 1, 0)],
        (4, 2, 2),
    ]
    labels = [row["label"] for row in table(path / "detections.csv")]
    assert labels == ["", "'=1+1", "'=1+1", "", "Müller"]
    first, second = table(path / "measurements.csv")
    assert (first["label"], first["sheet.note"]) == ("'=1+1", "'@x;'=y")
    assert (first["ended"], second["ended"], second["label"]) == ("unfinished", "count", "Müller")
    numbers = "count", "valid_time_s", "valid_area_um2", "flow_ul_min", "rate", "rate_error"
    assert [float(first[name]) for name in numbers] == [2, 0.5, 2e6, 50, 2, 1.41421]
    assert float(first["rate_upper_95"]) == pytest.approx(6.296, rel=0.01)
    assert "Measured     =1+1 (unfinished): 2 in 0.5 s, 2.0 ± 1.4 per s per mm²" in str(run.summary)


def test_a_second_writer_and_a_completed_run_are_refused(crashed):
    _, writer = crashed
    with pytest.raises(StrettoError, match="being written by another process"):
        RunWriter(writer.path, resume=True)
    assert writer.close().confirmed == 4
    with pytest.raises(StrettoError, match="has completed"):
        RunWriter(writer.path, resume=True)
    with pytest.raises(StrettoError, match="not a run"):
        RunWriter(writer.path / "frames", resume=True)
