import csv
from pathlib import Path

import numpy as np
import pytest
import tifffile
from stretto.acquisition import StrettoError
from stretto.sessions import open_rig
from stretto.sessions.cli.commands.process import process
from stretto.sessions.cli.file_options import FileOptions

STACK = np.random.default_rng(0).integers(0, 1000, (6, 7, 13)).astype(np.uint16)
GRAPH, MOVIE = Path("a.graph"), Path("movie.tif")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite(MOVIE, STACK)
    GRAPH.write_text("level = parameter(1)\nmask = frames > level\noutput(mask, share=mean(mask))")


def test_a_folder_gets_images_and_readings_with_the_files_frame_numbers():
    process(GRAPH, MOVIE, out=Path("out"), set=["level=600"], file=FileOptions(frames="2:"))
    np.testing.assert_array_equal(tifffile.imread("out/mask.tif"), 255 * (STACK[2:] > 600))
    rows = list(csv.DictReader(Path("out/readings.csv").read_text().splitlines()))
    assert [row["frame"] for row in rows] == ["2", "3", "4", "5"]
    shares = [float(row["share"]) for row in rows]
    np.testing.assert_allclose(shares, (STACK[2:] > 600).mean(axis=(1, 2)), rtol=1e-6)


def test_components_are_listed_and_an_output_that_never_comes_is_named():
    spots = np.zeros((2, 7, 13), bool)
    spots[0, 2, 3:5] = spots[1, 5, 1] = spots[1, 5, 9] = True
    np.save("spots.npy", spots)
    GRAPH.write_text("output(found=components(frames > 0))")
    process(GRAPH, Path("spots.npy"), out=Path("found.csv"))
    lines = ["frame,time_s,x,y,area", "0,,3.5,2.0,2.0", "1,,1.0,5.0,1.0", "1,,9.0,5.0,1.0"]
    assert Path("found.csv").read_text().splitlines() == lines
    GRAPH.write_text("output(calm=temporal_mean(frames, 7, blocks=True))")
    with pytest.raises(StrettoError, match="'calm' needs more than the 6 frames"):
        process(GRAPH, MOVIE, out=Path("calm.tif"))
    assert not Path("calm.tif").exists()


def test_colours_come_together_into_a_single_file():
    colours = np.stack([STACK, STACK + 1, STACK + 2], axis=-1)
    tifffile.imwrite(MOVIE, colours, photometric="rgb")
    GRAPH.write_text("output(same=frames)")
    process(GRAPH, MOVIE, out=Path("out.tif"), colour=True)
    np.testing.assert_array_equal(tifffile.imread("out.tif"), colours)


@pytest.mark.parametrize(
    ("out", "message"),
    [("movie.tif", "never overwritten"), ("a.tif", "Name a folder"), ("no/out", "no folder")],
)
def test_nothing_is_overwritten_or_left_out(out, message):
    with pytest.raises(StrettoError, match=message):
        process(GRAPH, MOVIE, out=Path(out))
    np.testing.assert_array_equal(tifffile.imread(MOVIE), STACK)
    assert set(Path().iterdir()) == {GRAPH, MOVIE}


def test_a_recording_that_fails_midway_leaves_nothing():
    MOVIE.unlink()
    Path("in").mkdir()
    for n in range(40):
        tifffile.imwrite(f"in/{n}.tif", STACK[0])
    Path("in/38.tif").write_bytes(b"II*\0 damaged")
    with pytest.raises(StrettoError, match="38"):
        process(GRAPH, Path("in"), out=Path("out"))
    assert set(Path().iterdir()) == {GRAPH, Path("in")}


async def test_a_run_that_has_recorded_without_counting_is_processed(tmp_path):
    (tmp_path / "rig.toml").write_text(
        '[bench]\ndriver = "simulated-bench"\n'
        '[camera]\ndriver = "simulated-camera"\nshape = [16, 32]\n'
    )
    async with open_rig("rig.toml", out="run") as rig:
        await rig.recorder.record(3, "sweep")
    process(GRAPH, Path("run"), out=Path("out"))
    assert tifffile.imread("out/mask.tif").shape == (3, 16, 32)
