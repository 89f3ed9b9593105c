import json
import shutil
from pathlib import Path

import pytest
from stretto.acquisition import StrettoError
from stretto.acquisition.exports import list_runs
from stretto.sessions.cli.commands import app


@pytest.fixture
def stretto(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def call(*words):
        app(["runs", *map(str, words)], result_action="return_value")
        return "".join(capsys.readouterr())

    return call


def test_a_list_has_every_run_however_it_ended_and_nothing_else(run, writer, stretto):
    writer.count(range(5), 0, landings=[2])
    writer.sync()
    shutil.copytree(run.path, "runs/old")
    shutil.copytree(writer.path, "runs/copy", ignore=shutil.ignore_patterns(".*"))
    Path("runs/copy/.unfinished").touch()
    for name in "photos", "torn":
        Path("runs", name).mkdir()
    for name in "notes.txt", "torn/journal.sqlite":
        Path("runs", name).write_text("not a run" * 100)

    found = [(one.name, one.outcome, one.landings, one.frames) for one in list_runs()]
    assert found == [
        ("copy", "crashed", 1, 5),
        ("live", "running", 1, 5),
        ("old", "completed", 4, 47),
        ("torn", "unreadable", None, 0),
    ]
    assert Path("runs/copy/.unfinished").exists()
    lines = stretto().splitlines()
    assert lines[3].split()[-5:] == ["completed", "assay.py", "4", "1", "47"]
    assert lines[-1].startswith("Warning: torn: ")
    assert json.loads(stretto("list", "runs/old", "--json"))[0]["measurements"] == 1

    assert "Outcome      crashed" in stretto("show")
    assert "still going on" in stretto("export", "live", "--out", "so far.csv")
    assert len(Path("so far.csv").read_text().splitlines()) == 2


def test_show_tells_the_whole_run_and_passes_on_no_escape(run, stretto):
    text = stretto("show", run.path)
    assert "Landings     4 confirmed" in text and "having failed: The pump stalled." in text
    assert "2: camera, 9×6 uint16, pixels of 0.4×0.9 µm, 20 frames recorded" in text
    assert "\x1b" not in text
    assert json.loads(stretto("show", run.path, "--json"))["summary"]["confirmed"] == 4


def test_frames_that_were_deleted_are_not_passed_over_in_silence(run, stretto):
    shutil.copytree(run.path, "part", ignore=shutil.ignore_patterns("001-*"))
    assert "lacks 27 of its 47 recorded frames" in stretto("export", "part", "--out", "a.tif")


def test_a_report_is_named_after_its_run(writer, stretto):
    stretto("report")
    assert "<h1>live</h1>" in Path("live.html").read_text(encoding="utf-8")


def test_where_there_is_no_run_that_is_said(stretto):
    assert stretto("list") == "There are no runs in runs.\n"
    for words, message in [
        (["list", "absent"], "Cannot list the runs in absent"),
        (["show"], "There are no runs"),
        (["report", "."], "is not a run"),
    ]:
        with pytest.raises(StrettoError, match=message):
            stretto(*words)
