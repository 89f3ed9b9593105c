"""Files that other programs wrote read as their own libraries read them."""

import json

import numpy as np
import pytest
import tifffile
from stretto.acquisition import StrettoError
from stretto.acquisition.sources import open_movie

NDTIFF = "ndtiff/12_bit_pycromanager_mda_NDTiffStack.tif"
MMSTACK = "micromanager_MMStack.ome.tif"


@pytest.fixture
def formats(shared):
    return shared / "data" / "formats"


def test_every_entry_reads_as_expected(formats, read):
    for name, expected in json.loads((formats / "expected.json").read_text()).items():
        axes = expected.get("axes", "")
        several = next((axis for axis in "CSR" if axis in axes), None)
        if several:
            option, axis = "position" if several == "R" else "channel", axes.index(several)
            with pytest.raises(StrettoError, match=f"--{option}"):
                open_movie(formats / name)
            picks = [read(formats / name, **{option: i}) for i in range(expected["shape"][axis])]
            pixels = np.stack(picks, -1 if several == "S" else axis)
        else:
            pixels = read(formats / name)
        shape = [1, *expected["shape"]] if axes.startswith("YX") else expected["shape"]
        assert (list(pixels.shape), pixels.dtype) == (shape, expected["dtype"]), name
        assert pixels.sum(dtype=float) == pytest.approx(expected["sum"], rel=1e-7, abs=0), name
        if "frame_sums" in expected:
            sums = pixels.sum((1, 2), dtype=float)
            assert sums == pytest.approx(expected["frame_sums"], rel=1e-7), name


@pytest.mark.parametrize(
    ("name", "option"),
    [(MMSTACK, "position"), (NDTIFF, "channel"), ("imagej_hyperstack.tif", "channel")],
)
def test_a_pick_gives_the_frames_that_tifffile_puts_there(formats, read, name, option):
    assert (read(formats / name, **{option: 1}) == tifffile.imread(formats / name)[:, 1]).all()


@pytest.mark.parametrize("name", ["ome_multifile", "ome_multifile/multifile-Z3.ome.tiff"])
def test_an_ome_set_opens_from_its_folder_or_any_file(formats, read, name):
    assert (read(formats / name) == read(formats / "ome_multifile/multifile-Z1.ome.tiff")).all()


def test_an_ndtiff_folder_lists_its_channels_by_name(formats):
    with pytest.raises(StrettoError, match=r"0 \(DAPI\), 1 \(FITC\)"):
        open_movie(formats / "ndtiff")


@pytest.mark.parametrize(
    ("name", "options", "interval", "pixel", "full_scale"),
    [
        ("bigendian_16bit.tif", {}, None, None, None),
        ("time-series.ome.tif", {}, None, None, None),
        ("ome_multifile", {}, None, None, None),
        ("packed_12bit.tif", {}, None, None, 4095),
        ("imagej_hyperstack.tif", {"channel": 0}, 0.025, None, None),
        ("imagej_stack.tif", {}, None, 0.16867, None),
        ("tiff_folder", {}, None, 5.2304, None),
        ("raw_yaml/testdata.raw", {}, None, 0.16, None),
        (MMSTACK, {"position": 0}, 5, 5.2304, None),
        (NDTIFF, {"channel": 0}, 0.025, 1, 4095),
    ],
)
def test_only_stated_calibration_is_taken(formats, name, options, interval, pixel, full_scale):
    with open_movie(formats / name, **options) as movie:
        assert movie.frame_interval == (interval and pytest.approx(interval, rel=0.1))
        assert movie.pixel_size == (pixel and pytest.approx((pixel, pixel), rel=1e-3))
        assert movie.full_scale == full_scale
        assert not movie.notes


def test_a_crashed_micromanager_stack_keeps_its_positions_apart(formats, read, tmp_path):
    (cut := tmp_path / MMSTACK).write_bytes((formats / MMSTACK).read_bytes()[:2_400_000])
    with open_movie(cut, position=1) as movie:
        assert movie.notes == ["cut short after 5 frames"]
        assert (list(movie) == read(formats / MMSTACK, position=1)[:5]).all()
