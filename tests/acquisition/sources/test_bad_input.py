"""What is no movie gets one message that names the file and the cause."""

import os
import struct
import zlib

import h5py
import numpy as np
import pytest
import tifffile


@pytest.mark.parametrize("name", ["a.tif", "a.h5", "a.npy", "a.png", "a.jpg", "a.raw", "a.xyz"])
def test_missing_empty_and_foreign_files_are_told_apart(tmp_path, refusal, name):
    path = tmp_path / name
    assert refusal(path) == f"{path} does not exist."
    path.touch()
    assert refusal(path) == f"{path} is empty."
    path.write_text("<html>404 Not Found</html>")
    assert refusal(path).startswith(f"{path} is not a")


@pytest.mark.skipif(os.name != "posix" or os.geteuid() == 0, reason="root may read anything")
def test_an_unreadable_file_says_why(tmp_path, film, refusal):
    np.save(path := tmp_path / "a.npy", film)
    path.chmod(0)
    assert refusal(path) == f"{path} cannot be read: Permission denied."


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
def test_a_pipe_is_refused_and_not_waited_for(tmp_path, refusal):
    os.mkfifo(path := tmp_path / "a.tif")
    assert "neither a file nor a folder" in refusal(path)


def test_absurd_frame_sizes_are_refused(tmp_path, film, refusal):
    side = 60_000
    tifffile.imwrite(tmp_path / "a.tif", film[0], compression="zlib")
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages[0].tags[tag].overwrite(side)
    with (tmp_path / "a.npy").open("wb") as file:
        header = {"descr": "<u2", "fortran_order": False, "shape": (5, side, side)}
        np.lib.format.write_array_header_1_0(file, header)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("data", (5, side, side), "u2", chunks=True)
    chunk = b"IHDR" + struct.pack(">IIBBBBB", side, side, 16, 0, 0, 0, 0)
    crc = struct.pack(">I", zlib.crc32(chunk))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\r" + chunk + crc)
    (tmp_path / "a.pgm").write_text(f"P5 {side} {side} 255 ")
    for path in tmp_path.iterdir():
        assert "camera makes" in refusal(path), path.name
    (tmp_path / "a.raw").write_bytes(bytes(100))
    for shape in ((side, side), (0, 5), (-2, -5)):
        assert "camera makes" in refusal(tmp_path / "a.raw", shape=shape, dtype="uint8")


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.full((2, 5, 5), None), "type object"),
        (np.zeros((2, 5, 5), complex), "type complex128"),
        (np.zeros(9), "not an image"),
        (np.zeros((0, 5, 5)), "no frames"),
    ],
)
def test_arrays_that_are_not_pixels_are_refused(tmp_path, refusal, array, cause):
    np.save(tmp_path / "a.npy", array)
    assert cause in refusal(tmp_path / "a.npy")


def test_a_range_must_pick_consecutive_frames(tmp_path, film, refusal):
    np.save(path := tmp_path / "a.npy", film)
    assert "frames 0 to 11, so --frames 12: picks none" in refusal(path, frames=slice(12, None))
    assert "step" in refusal(path, frames=slice(0, 9, 2))
