import base64
import csv
from pathlib import Path

from stretto.sessions.cli.detection import Reading, Request, find_landings

EXAMPLES = Path(__file__).parents[3] / "examples"


def test_the_example_stops_the_pump_at_the_count(lab):
    (lab.folder / "small.toml").write_text(
        '[camera]\ndriver = "simulated-camera"\nshape = [128, 256]\n'
        '[laser]\ndriver = "simulated-laser"\n[pump]\ndriver = "simulated-pump"\n'
    )
    options = "--rig", "small.toml", "--count", 30, "--rate", "200 uL/min", "--out", "run"
    lab.command("run", EXAMPLES / "stop_at_count.py", *options).ends(0, "completed")
    (result,) = lab.run.measurements
    assert result.ended == "count" and 30 <= result.count <= 32
    assert f"{result.count} landings took" in lab.out


def test_the_dilution_series_rises_and_a_new_analysis_gives_the_same_tables(lab):
    example, folder = EXAMPLES / "dilution_series.py", lab.folder
    options = "--rig", example.with_suffix(".toml"), "--longest", "1 s", "--out", "run"
    lab.command("run", example, *options).ends(0, "completed")
    with (folder / "run/measurements.csv").open() as file:
        blank, _, weaker, stock = csv.DictReader(file)
    assert (blank["kind"], stock["sheet.concentration"]) == ("blank", "2e7 1/mL")
    assert int(blank["count"]) <= 1 and int(weaker["count"]) < int(stock["count"])
    assert f"stock: {stock['count']} in 1.0 s" in lab.out
    (kept,) = lab.run.events_of("input")
    assert base64.b64decode(kept.data["base64"]) == example.with_suffix(".csv").read_bytes()

    defaults = Reading(*[None] * len(Reading._fields)), Request(*[None] * len(Request._fields))
    find_landings(
        [folder / "run"], *defaults, folder / "detections.csv", withdrawn=False, device=None
    )
    for name in ("detections.csv", "measurements.csv"):
        assert (folder / name).read_text() == (folder / "run" / name).read_text()
