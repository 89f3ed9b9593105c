"""Models in ONNX as stages, beside the same arithmetic in NumPy."""

import numpy as np
import onnx.parser
import pytest
import stretto.processing as op
from stretto.acquisition import StrettoError
from stretto.processing import Graph, frames

COLOUR = np.random.default_rng(6).integers(0, 256, (7, 5, 6, 3), np.uint8)
POOLING = """(float[{batch}, 3, 5, 6] x) => (float[N, 3, 1, 1] tops, float[N, 3, 5, 6] roots) {{
    tops = GlobalMaxPool (x)
    roots = Sqrt (x)
}}"""


@pytest.fixture
def model(tmp_path):
    def save(text):
        header = '<ir_version: 8, opset_import: ["": 17]> model '
        onnx.save(onnx.parser.parse_model(header + text), path := tmp_path / "model.onnx")
        return path

    return save


@pytest.mark.parametrize("batch", ["N", 3])
def test_channels_go_first_and_come_back_last_whatever_the_batch(model, batch):
    file = model(POOLING.format(batch=batch).replace("N", str(batch)))
    found = Graph(tops=op.onnx(frames, file), roots=op.onnx(frames, file, "roots"))(COLOUR)
    np.testing.assert_array_equal(found["tops"], COLOUR.max((1, 2)))
    np.testing.assert_allclose(found["roots"], np.sqrt(COLOUR, dtype=float), 1e-6)


def test_a_saved_graph_finds_its_model_after_both_have_moved(model, tmp_path):
    file = model("(float[N, H, W, 3] x) => (float[N, H, W, 3] y) { y = Neg (x) }")
    graph = Graph(out=op.onnx(frames, file=file))
    graph.save(tmp_path / "a.graph")
    (moved := tmp_path / "moved").mkdir()
    for name in ("a.graph", file.name):
        (tmp_path / name).rename(moved / name)
    np.testing.assert_array_equal(Graph.load(moved / "a.graph")(COLOUR)["out"], -1.0 * COLOUR)
    with pytest.raises(StrettoError, match="only in a graph that is loaded from a file"):
        Graph.parse(graph.text())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (POOLING.format(batch="N"), r"takes \(any, 3, 5, 6\)"),
        ("(uint8[N, 5, 6] x) => (uint8[N, 5, 6] y) { y = Abs (x) }", "Use convert"),
        ("(float[N, 5, 6] x) => (float[1, 1, 1] y) { y = ReduceMax (x) }", "one array for each"),
        ("(float[N, 30] a, float[N, 30] b) => (float[N, 30] y) { y = Add (a, b) }", "one tensor"),
        ("(float[N, 30] x) => (float[N, 30] y) { y = Unheard (x) }", "cannot be loaded"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_when_the_graph_is_built(model, text, cause):
    with pytest.raises(StrettoError, match=f"Stage 'onnx'.*{cause}"):
        Graph(out=op.onnx(frames, model(text))).stages((5, 6), np.uint16)
