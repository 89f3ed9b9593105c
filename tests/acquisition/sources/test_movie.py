"""Batches, times and calibration."""

import math
import subprocess
import sys
import threading
import tracemalloc

import h5py
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from stretto.acquisition import StrettoError
from stretto.acquisition.sources import open_movie


@pytest.mark.parametrize("size", [1, 2, 5, 100, None])
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_batches_share_one_memory_and_keep_frame_numbers(tmp_path, film, size, compression):
    tifffile.imwrite(path := tmp_path / "a.tif", film, compression=compression)
    numbers, memories = [], []
    with open_movie(path, frames=slice(1, None)) as movie:
        assert movie.first == 1
        for batch in movie.batches(size):
            numbers += (these := [info.number for info in batch.infos])
            memories.append(batch.memory)
            assert_array_equal(batch.memory[batch.slots], film[these])
            assert math.isnan(batch.infos[0].time)
    assert numbers == list(range(1, 12))
    assert all(memory is memories[0] for memory in memories)
    assert memories[0].flags.c_contiguous and memories[0].ctypes.data % 4096 == 0


def test_closing_midway_ends_the_readers(tmp_path, film):
    np.save(path := tmp_path / "a.npy", film)
    before = set(threading.enumerate())
    with open_movie(path) as movie:
        next(batches := movie.batches(1))
    assert set(threading.enumerate()) <= before
    with pytest.raises(StrettoError, match="closed"):
        next(batches)


def test_memory_does_not_grow_with_a_file(tmp_path):
    def peak(count):
        tifffile.imwrite(path := tmp_path / "a.tif", np.zeros((count, 64, 64), np.uint16))
        tracemalloc.start()
        try:
            with open_movie(path) as movie:
                assert sum(map(len, movie.batches())) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1200) - peak(200) < 200_000  # The frames themselves take 8 MB more.


def test_a_plain_tiff_loads_no_heavy_library(tmp_path, film):
    tifffile.imwrite(path := tmp_path / "a.tif", film)
    script = (
        "import sys; from stretto.acquisition.sources import open_movie;"
        "list(open_movie(sys.argv[1])); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, path], text=True).split()
    assert not {"h5py", "yaml", "PIL", "natsort", "pint"} & set(loaded)


def test_imagej_calibration_is_taken_in_its_own_units(tmp_path, film):
    stated = {"axes": "TYX", "finterval": 25, "tunit": "ms", "unit": "nm", "fps": 7}
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, film, imagej=True, resolution=(1 / 100, 1 / 250), metadata=stated)
    with open_movie(path, frames=slice(4, 6)) as movie:
        assert movie.pixel_size == pytest.approx((0.1, 0.25))
        assert [info.time for info in next(movie.batches()).infos] == pytest.approx([0.1, 0.125])


def test_ome_planes_give_each_frame_its_time(tmp_path, film):
    times = [5 + 0.01 * index**2 for index in range(12)]
    stated = {"axes": "TYX", "SignificantBits": 12, "Plane": {"DeltaT": times}}
    stated |= {"PhysicalSizeX": 0.2, "PhysicalSizeY": 300, "PhysicalSizeYUnit": "nm"}
    tifffile.imwrite(path := tmp_path / "a.ome.tif", film, metadata=stated)
    with open_movie(path) as movie:
        assert (movie.pixel_size, movie.full_scale) == (pytest.approx((0.2, 0.3)), 4095)
        assert [info.time + 5 for info in next(movie.batches()).infos] == pytest.approx(times)
    tifffile.imwrite(path, film << 4, metadata=stated)
    with open_movie(path) as movie:
        assert movie.full_scale is None


def test_nexus_axes_count_only_with_units(tmp_path, film):
    with h5py.File(path := tmp_path / "a.nxs", "w") as file:
        file.attrs["axes"] = ["t", "y", "x"]
        file["data"] = film
        file["t"], file["y"], file["x"] = np.arange(12) * 20, np.arange(20) / 2, np.arange(33) / 4
    with open_movie(path) as movie:
        assert movie.frame_interval is movie.pixel_size is None
    with h5py.File(path, "a") as file:
        for name, unit in (("t", "ms"), ("y", "um"), ("x", "microns")):
            file[name].attrs["units"] = unit
    with open_movie(path) as movie:
        assert (movie.frame_interval, *movie.pixel_size) == pytest.approx((0.02, 0.25, 0.5))


@pytest.mark.parametrize(("dots", "unit"), [(72, "inch"), (600, "inch"), (1, "centimeter")])
def test_a_resolution_for_printing_is_no_pixel_size(tmp_path, film, dots, unit):
    tifffile.imwrite(path := tmp_path / "a.tif", film, resolution=(dots, dots), resolutionunit=unit)
    with open_movie(path) as movie:
        assert movie.pixel_size is movie.frame_interval is movie.full_scale is None
