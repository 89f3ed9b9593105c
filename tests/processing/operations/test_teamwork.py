"""The operations whose threads share memory, in both loops, on frames that Oclgrind can bear."""

import numpy as np
import pytest
import stretto.processing as op
from scipy import ndimage
from stretto.acquisition import StrettoError
from stretto.processing import Graph, frames

rng = np.random.default_rng(3)
SHARES = np.array([0, 0.1, 0.45, 0.6, 1])[:, None, None]


@pytest.mark.parametrize("diagonal", [False, True])
def test_components_are_numbered_and_measured_as_by_scipy(device, diagonal):
    labels = op.label(frames, diagonal)
    graph = Graph(labels=labels, table=op.components(labels, 300))
    for shape in [(13, 71), (3, 64), (131, 1)]:
        masks = rng.random((len(SHARES), *shape)) < SHARES
        for mask, found, table in zip(masks, *graph(masks, device).values(), strict=True):
            expected, count = ndimage.label(mask, np.ones((3, 3)) if diagonal else None)
            np.testing.assert_array_equal(found, expected)
            numbers = np.arange(1, count + 1)
            centres = np.reshape(ndimage.center_of_mass(mask, expected, numbers), (-1, 2))
            np.testing.assert_allclose(table[:count, 1::-1], centres, 1e-6)
            np.testing.assert_array_equal(table[:count, 2], np.bincount(expected.flat)[1:])
            np.testing.assert_array_equal(table[count:], [[np.nan, np.nan, 0]] * (300 - count))


def test_a_table_is_never_cut_short(device):
    labels = op.label(frames)
    graph = Graph(labels=labels, table=op.components(labels, 4))
    assert graph(np.eye(4, dtype=bool), device)["table"][:, 0].tolist() == [0, 1, 2, 3]
    with pytest.raises(StrettoError, match="with 5 of them, and has room for 4"):
        graph(np.eye(5, dtype=bool), device)


def test_a_cameras_counts_are_binned_and_ranked_as_by_numpy(device):
    image = rng.integers(0, 65536, (131, 255), np.uint16)
    graph = Graph(
        coarse=op.histogram(frames),
        fine=op.histogram(frames, 5000, (100, 60001)),
        high=op.percentile(frames, 97.3),
    )
    found = graph(image, device)
    np.testing.assert_array_equal(found["coarse"], np.bincount(image.ravel() >> 8))
    np.testing.assert_array_equal(found["fine"], ndimage.histogram(image, 100, 60001, 5000))
    assert found["high"] == pytest.approx(np.percentile(image, 97.3))
