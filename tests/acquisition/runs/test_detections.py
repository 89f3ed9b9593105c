import csv

import pytest
from stretto.acquisition import Landing, StrettoError
from stretto.acquisition.runs import write_landings


def landing(frame, state="confirmed", **more):
    return Landing(frame, state, frame, 10.25, 3.0, -0.00123456, 8.0, 2.5, **more)


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_confirmed_landings_are_written_in_order_of_frame(tmp_path):
    found = [landing(100), landing(5, "withdrawn"), landing(9, "provisional"), landing(20)]
    assert write_landings(tmp_path / "a.csv", iter(found)) == 2
    assert (tmp_path / "a.csv").read_text().splitlines() == [
        "frame,x,y,contrast,score,sigma,id",
        "20,10.250,3.000,-0.0012346,8.00,2.50,20",
        "100,10.250,3.000,-0.0012346,8.00,2.50,100",
    ]


def test_no_landings_still_make_a_header(tmp_path):
    assert write_landings(tmp_path / "a.csv", []) == 0
    assert (tmp_path / "a.csv").read_text() == "frame,x,y,contrast,score,sigma,id\n"


def test_seconds_and_micrometres_come_where_any_landing_has_them(tmp_path):
    write_landings(tmp_path / "a.csv", [landing(1), landing(2, time_s=0.5, x_um=4.1, y_um=1.2)])
    cells = [(row["time_s"], row["x_um"]) for row in read(tmp_path / "a.csv")]
    assert cells == [("", ""), ("0.500000", "4.1000")]


def test_withdrawn_landings_come_on_request_and_their_reason_stays_text(tmp_path):
    found = [landing(1), landing(2, "withdrawn", reason='=1+1, "µ"')]
    write_landings(tmp_path / "a.csv", found, withdrawn=True)
    cells = [(row["state"], row["reason"]) for row in read(tmp_path / "a.csv")]
    assert cells == [("confirmed", ""), ("withdrawn", '\'=1+1, "µ"')]


def test_an_analysis_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    def failing():
        yield landing(1)
        raise StrettoError("the movie is damaged")

    (tmp_path / "a.csv").write_text("old")
    with pytest.raises(StrettoError, match="the movie is damaged"):
        write_landings(tmp_path / "a.csv", failing())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", [".", "missing/a.csv", "a" * 300])
def test_a_bad_path_fails_before_the_analysis_starts(tmp_path, name):
    found = iter([landing(1)])
    with pytest.raises(StrettoError, match="Cannot write"):
        write_landings(tmp_path / name, found)
    assert list(found) and not list(tmp_path.iterdir())
