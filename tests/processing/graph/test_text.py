import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stretto.acquisition import StrettoError
from stretto.processing import Graph, convert, frames, gaussian, image, mean, numpy_stage, parameter


def program(graph):
    return graph.source((20, 30), np.uint16), graph.parameters, list(graph.outputs)


def test_a_saved_graph_loads_as_the_same_program(tmp_path):
    dark = np.random.default_rng(0).random((20, 30), np.float32)
    smooth = gaussian(2 - (frames - dark), sigma=(1, 2), border="nearest")
    mask = ~(smooth > parameter("level", 1.5))
    graph = Graph(
        mask=mask & (dark > 0.5),
        level=mean(-smooth, (0, 1, 5, 6)),
        small=convert((-2) ** smooth, np.uint8),
    )
    graph.save(tmp_path / "a.graph")
    loaded = Graph.load(tmp_path / "a.graph")
    assert program(loaded) == program(graph)
    np.testing.assert_array_equal(loaded.nodes[2].args[1], dark)
    with pytest.raises(StrettoError, match="name 'my spot'"):
        Graph(**{"my spot": mask}).text()
    with pytest.raises(StrettoError, match=r"graph\.save"):
        graph.text()


def test_arrays_of_any_shape_and_type_are_saved_exactly(tmp_path):
    rng = np.random.default_rng(0)
    arrays = [rng.random(65_536), rng.random((20, 30, 3)), np.full((20, 30), 2**60 + 1)]
    graph = Graph(**{f"out{n}": frames / -0.0 == array for n, array in enumerate(arrays)})
    graph.save(tmp_path / "a.graph")
    loaded = Graph.load(tmp_path / "a.graph").outputs.values()
    for node, array in zip(loaded, arrays, strict=True):
        np.testing.assert_array_equal(node.args[1], array, strict=True)
        assert repr(node.args[0].args[1]) == "-0.0"
    for content in (b"", b"text", (tmp_path / "a.graph.1.npy").read_bytes()[:-1]):
        (tmp_path / "a.graph.1.npy").write_bytes(content)
        with pytest.raises(StrettoError, match=r"line \d: cannot read a.graph.1.npy"):
            Graph.load(tmp_path / "a.graph")


def test_what_could_not_be_read_again_is_not_written():
    with pytest.raises(StrettoError, match=r"256 KiB.*graph\.save"):
        Graph(out=frames + np.arange(65_536) / 7).text()
    with pytest.raises(StrettoError, match="500 stages"):
        Graph(out=sum(range(501), frames)).text()


def test_text_may_be_indented_commented_and_saved_by_windows(tmp_path):
    text = "  # Blurs\r\n  s = 3 / 2\r\n\r\n\tout = gaussian(frames,\r\n sigma=s)  \r\noutput(out)"
    (tmp_path / "a.graph").write_bytes(text.encode("utf-8-sig"))
    assert program(Graph.load(tmp_path / "a.graph")) == program(Graph(out=gaussian(frames, 1.5)))


def test_a_graph_keeps_the_arguments_as_they_were_given():
    region, dark = [0, 0, 2, 2], np.ones((2, 2))
    graph = Graph(out=mean(frames - dark - parameter("more", dark), region))
    before = graph.text()
    region[0] = dark[0, 0] = 5
    assert graph.text() == before


def test_an_image_of_integers_is_rounded_and_never_wraps(tmp_path):
    np.save(tmp_path / "dark.npy", np.full((4, 8, 8), [[[255]], [[256]], [[256]], [[256]]], "u2"))
    assert (image(tmp_path / "dark.npy", "uint16") == 256).all()
    with pytest.raises(StrettoError, match=r"dark\.npy has pixels that uint8 cannot hold"):
        image(tmp_path / "dark.npy", "uint8")


def test_users_own_code_is_not_saved():
    with pytest.raises(StrettoError, match="'flipud' is your own code"):
        Graph(out=numpy_stage(np.flipud)(frames)).text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = frames\nb = gausian(a, 1)", "line 2: there is no operation 'gausian'. Is 'gaussian'"),
        ("a = frames", "has no output"),
        ("output(a=frames", "line 1"),
        ("output(a=frames, a=frames)", "line 1"),
        ("import os", "name = "),
        ("a = frames.build", "cannot be part"),
        ("a = open('x')", "no operation 'open'"),
        ("a = image('dark.tif')", "loaded from a file"),
        ("a = 9 ** 9 ** 9", "line 1"),
        ("a = 9999999999\n" + "a = a * a\n" * 60, "no output"),
        ("a = [1, 1]\na = [a, a]", "written out"),
        ("a = " + "-" * 100_000 + "frames", "nested"),
        ("a = frames" + " + 1" * 60, "nested"),
        ("a = frames\n" + "a = a + 1\n" * 501, "500 stages"),
        ("a = [1, 1]\na = [+a, +a]", "written out"),
        ("a = frames" + ".a" * 600, "line 1"),
        ("a = array([1], '(2,,)f4')", "line 1"),
        ("#" * 300_000, "256 KiB"),
    ],
    ids=range(18),
)
def test_bad_text_is_refused_with_its_line(text, message):
    with pytest.raises(StrettoError, match=message):
        Graph.parse(text)


WORDS = "a frames = ( ) [ ] , + - * < ~ 1 0.5 'x' \n mean array parameter output(a=frames)"


@settings(max_examples=150)
@given(st.lists(st.sampled_from(WORDS.split(" ")), max_size=8))
def test_any_text_gives_a_graph_or_a_clear_error(words):
    try:
        graph = Graph.parse(f"a = {' '.join(words)}\noutput(a)")
    except StrettoError:
        return
    assert Graph.parse(graph.text()).text() == graph.text()
