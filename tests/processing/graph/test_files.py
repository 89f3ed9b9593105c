import pytest
from stretto.acquisition import StrettoError
from stretto.processing.graph import RunningGraph, Source
from stretto.processing.graph.files import write_results


@pytest.mark.parametrize("name", ["out.npy", "out.h5", "out.mp4"])
def test_the_name_of_another_kind_of_file_makes_no_folder(tmp_path, name):
    graph = RunningGraph({"out": Source((8, 8), "u2")}, {}, "")
    with pytest.raises(StrettoError, match=r"name a \.tif file"):
        write_results(tmp_path / name, graph, [], 0)
