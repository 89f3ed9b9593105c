"""Operations over time beside NumPy, however the frames are batched."""

import numpy as np
import pytest
import stretto.processing as op
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from stretto.processing import Graph, frames

STACK = np.random.default_rng(1).integers(0, 65536, (170, 3, 19)).astype(np.float32)
STACK[20, 1, 1] = np.nan
GRAPH = Graph(
    mean=op.temporal_mean(frames, 83),
    blocks=op.temporal_mean(frames, 14, blocks=True),
    median=op.temporal_median(frames, 4),
    difference=op.temporal_difference(frames, 3),
)


def windows(count):
    padded = np.pad(STACK, [(count - 1, 0), (0, 0), (0, 0)], "edge")
    return sliding_window_view(padded.astype(float), count, 0)


def test_results_are_numpys_and_a_nan_leaves_with_its_frame():
    results = GRAPH(STACK)
    np.testing.assert_allclose(results["mean"], windows(83).mean(-1), 1e-6)
    np.testing.assert_allclose(results["blocks"], windows(14).mean(-1)[13::14], 1e-6)
    np.testing.assert_array_equal(results["median"], np.median(windows(4), -1))
    np.testing.assert_array_equal(results["difference"], STACK - windows(4)[..., 0])
    trailing = ndimage.uniform_filter1d(STACK[:, 0], 83, 0, mode="nearest", origin=41)
    np.testing.assert_allclose(results["mean"][:, 0], trailing, 1e-6)


def test_frames_fed_singly_give_the_same_bits():
    singly = list(GRAPH.run(iter(STACK)))
    for name, stacked in GRAPH(STACK).items():
        np.testing.assert_array_equal([each[name] for each in singly if name in each], stacked)


@pytest.mark.parametrize("count", [1, 12, 13, 83, 1000])
def test_a_mean_reads_only_its_own_pixel_and_window(count):
    def reach(stage):
        assert stage.halo == 0
        return max((back + reach(each) for each, back in stage.inputs), default=0)

    node = op.temporal_mean(frames, count)
    assert reach(Graph(out=node).stages((4, 4), np.uint16)[node]) == count - 1
