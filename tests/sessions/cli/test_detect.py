import csv
import shutil
import subprocess
from contextlib import closing
from unittest.mock import Mock

import numpy as np
import pytest
import tifffile
from scoring import score
from server import STRETTO
from stretto.acquisition import Batch
from stretto.acquisition.ring import Ring
from stretto.acquisition.runs import RunWriter
from stretto.devices import FrameInfo, StrettoError
from stretto.devices.simulated import Artefacts, SimulatedMovie
from stretto.sessions.cli import recordings
from stretto.sessions.cli.commands import app

MOVIE = SimulatedMovie(300, landings=8, shape=(96, 200), artefacts=Artefacts(snr=(2, 4)))


@pytest.fixture(scope="module")
def movie(tmp_path_factory):
    path = tmp_path_factory.mktemp("movie") / "movie.tif"
    tifffile.imwrite(path, np.array(list(MOVIE)))
    return path


@pytest.fixture
def folder(movie, tmp_path, monkeypatch):
    shutil.copy(movie, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def stretto(folder, *arguments):
    return subprocess.run([STRETTO, *arguments], cwd=folder, capture_output=True, text=True)


def rows(path):
    with path.open() as file:
        return [{name: float(cell) for name, cell in row.items()} for row in csv.DictReader(file)]


def test_a_file_gives_its_landings_with_units_and_its_own_frame_numbers(folder):
    units = "--pixel-size", "500 nm, 1 um", "--frame-rate", "40 Hz"
    done = stretto(folder, "detect", "movie.tif", "--out", "a.csv", "--frames", "20:", *units)
    assert (done.returncode, done.stderr) == (0, "")
    assert "8 confirmed" in done.stdout
    assert "per s per mm²" in done.stdout
    found = rows(folder / "a.csv")
    truth = [(p.frame, p.x, p.y) for p in MOVIE.truth]
    assert score([(a["frame"], a["x"], a["y"]) for a in found], truth, pixels=1) == (8, 0, 0)
    for a in found:
        expected = a["frame"] / 40, a["x"] / 2, a["y"]
        assert (a["time_s"], a["x_um"], a["y_um"]) == pytest.approx(expected, abs=1e-3)


def test_a_run_that_has_only_recorded_is_analysed(folder):
    frames, infos = tifffile.imread("movie.tif"), [FrameInfo(n, n / 100) for n in range(300)]
    with RunWriter("run") as run, Ring(MOVIE.shape, frames.dtype, 2) as ring:
        settings = {"label": "sweep", "positions": {}, "pixel_size": None, "black_level": 0}
        with closing(run.recording(ring, settings, "camera")) as recording:
            recording.store(Batch(frames, range(300), infos))
    for name, given in {"a.csv": ["run"], "b.csv": ["movie.tif", "--frame-rate", "100 Hz"]}.items():
        app(["detect", *given, "--out", name], result_action="return_value")
    assert rows(folder / "a.csv") == rows(folder / "b.csv") != []


def test_a_bubble_that_lies_still_from_the_start_is_flagged(folder, capfd):
    frames, blank = (
        np.array(list(SimulatedMovie(300, landings=count, shape=MOVIE.shape))) for count in (100, 0)
    )
    frames[..., 100:] = 0.7 * blank[..., 100:]
    np.save("bubble.npy", frames)
    app(["detect", "bubble.npy", "--out", "a.csv"], result_action="return_value")
    said = " ".join(capfd.readouterr().out.split())
    assert "Flag bare patch" in said and "has 0 % of its" in said and "100,0,100,96" in said


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.tif"], "absent.tif"),
        (["movie.tif", "--frames", ":20"], "too short to analyse: it gives 20 frames"),
        (["movie.tif", "--frames", "20"], "--frames takes a range"),
        (["movie.tif", "--polarity", "dark"], "Use --polarity bright"),
        (["movie.tif", "--pixel-size", "0.4"], "--pixel-size"),
        (["movie.tif", "--threshold", "nan"], "threshold must be a number above 0"),
        (["movie.tif", "--device", "abacus"], "No OpenCL device matches 'abacus'"),
        (["black.npy"], "No frame of black.npy is fit for counting"),
    ],
)
@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
def test_bad_input_gives_one_message_and_no_file(folder, arguments, message, capfd):
    np.save(folder / "black.npy", np.zeros((100, 40, 40), np.uint16))
    with pytest.raises(StrettoError) as refusal:
        app(["detect", *arguments, "--out", "a.csv"])
    assert message in str(refusal.value)
    assert "\n" not in str(refusal.value) and capfd.readouterr().err == ""
    assert sorted(path.name for path in folder.iterdir()) == ["black.npy", "movie.tif"]


def test_a_recording_is_never_taken_for_the_output(folder):
    size = (folder / "movie.tif").stat().st_size
    done = stretto(folder, "detect", "movie.tif", "--out", "movie.tif")
    assert "name a .csv file" in done.stderr
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert (folder / "movie.tif").stat().st_size == size


def test_a_file_is_opened_once(folder, monkeypatch):
    opening = Mock(wraps=recordings.open_movie)
    monkeypatch.setattr(recordings, "open_movie", opening)
    app(["detect", "movie.tif", "--out", "a.csv"], result_action="return_value")
    assert opening.call_count == 1 and rows(folder / "a.csv")
