"""Raw frames take their shape and type from a sidecar, as people write one, or from options."""

import pytest
from numpy.testing import assert_array_equal
from stretto.acquisition.sources import open_movie

YAML = "Byte Order: '>'\nData Type: uint16\nFrames: 12\nHeight: 20\nWidth: 33\n"
INF = "data type = 16 bit integers (binary, big endian)\nframe dimensions = 33 x 20\n"


@pytest.fixture
def raw(tmp_path, film):
    film.astype(">u2").tofile(path := tmp_path / "movie.raw")
    return path


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("movie.yaml", YAML.encode("utf-16")),
        ("movie.yaml", YAML.replace("'", "").encode()),
        ("movie.yaml", (YAML + "---\nHeight: 5\n").encode()),
        ("movie.raw.yml", b"byte_order: big\ndata_type: uint16\nheight: '20'\nwidth: 33 # px"),
        ("movie.inf", INF.replace("\n", "\r\n").encode("utf-8-sig")),
        ("movie.INF", (INF.upper().replace(" X ", "x") + "note = 5 µm").encode("cp1252")),
    ],
)
def test_a_sidecar_describes_the_frames(raw, film, read, name, content):
    raw.with_name(name).write_bytes(content)
    assert_array_equal(read(raw), film)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("movie.yaml", YAML.replace("Width", "Wdith"), "does not state 'Width'"),
        ("movie.yaml", YAML + "Width: 66", "'Width' as '33' and '66'"),
        ("movie.yaml", YAML.replace("33", "1,024"), "'Width' as '1,024'"),
        ("movie.yaml", YAML.replace("uint16", "int"), "cannot be read as 'int'"),
        ("movie.yaml", "Width: [", "not valid YAML"),
        ("movie.inf", INF.replace("16 bit", "32 bit"), "'data type' as '32 bit"),
    ],
)
def test_a_faulty_sidecar_is_named_with_its_fault(raw, refusal, name, content, cause):
    raw.with_name(name).write_text(content)
    assert name in refusal(raw) and cause in refusal(raw)


def test_options_describe_the_frames_and_go_before_a_sidecar(raw, film, read, refusal):
    assert "--shape and --dtype" in refusal(raw, shape=(20, 33))
    assert_array_equal(read(raw, shape=(20, 33), dtype=">uint16"), film)
    raw.with_suffix(".yaml").write_text(YAML)
    assert_array_equal(read(raw, shape=(40, 33)), film.reshape(6, 40, 33))


def test_bytes_left_over_cast_doubt_on_the_shape(raw):
    with open_movie(raw, shape=(21, 33), dtype="uint16") as movie:
        assert "check the shape" in movie.notes[0]


def test_raw_pixels_may_spell_a_signature(tmp_path, read):
    (path := tmp_path / "a.bin").write_bytes(b"II*\0" * 25)
    assert read(path, shape=(5, 10), dtype="uint8").tobytes() == path.read_bytes()


def test_a_folder_with_one_described_raw_file_is_that_movie(raw, film, read, refusal):
    assert "Name one of its entries" in refusal(raw.parent)
    raw.with_suffix(".yaml").write_text(YAML)
    assert_array_equal(read(raw.parent), film)
    raw.with_name("other.raw").write_bytes(raw.read_bytes())
    assert "movie.raw, movie.yaml, other.raw" in refusal(raw.parent)


@pytest.mark.parametrize(("name", "advice"), [("a.npz", "Unpack"), ("a.AVI", "Export")])
def test_a_container_is_never_taken_for_raw_frames(raw, refusal, name, advice):
    path = raw.rename(raw.with_name(name))
    assert advice in refusal(path)
    assert advice in refusal(path, shape=(20, 33), dtype="uint16")
