"""Sums, extrema, histograms and percentiles beside NumPy and SciPy."""

import numpy as np
import pytest
import stretto.processing as op
from scipy import ndimage
from stretto.acquisition import StrettoError
from stretto.processing import Graph, frames

rng = np.random.default_rng(2)
SHAPES = [(32, 275), (48, 1), (19, 65)]


def test_sums_and_extrema_are_scipys_and_the_first_of_equals_is_named():
    place = op.highest_at(frames)
    graph = Graph(
        place=place,
        row=op.pick(place, "y"),
        highest=op.highest(frames),
        across=op.sums(frames),
        down=op.sums(frames, "y"),
        total=op.total(frames),
    )
    assert graph.readings == ["row", "highest", "total"]
    for shape in SHAPES:
        image = rng.integers(-3000, -2900, shape, np.int16)
        found, (y, x) = graph(image), np.unravel_index(image.argmax(), shape)
        assert (*found["place"], found["row"], found["highest"]) == (x, y, y, image.max())
        assert found["total"] == pytest.approx(ndimage.sum_labels(image))
        np.testing.assert_array_equal(found["across"], image.sum(0))
        np.testing.assert_array_equal(found["down"], image.sum(1))


def test_floats_are_counted_and_ranked_as_numpy_does_with_nan_and_infinity():
    stack = rng.normal(0, 2, (4, 19, 65)).astype(np.float32)
    stack[0].flat[:38] = np.linspace(-1, 2.7, 38)  # On every edge.
    stack[1, 3, 64], stack[2, 0, :2], stack[3] = np.nan, (np.inf, -np.inf), 2.7
    percents = [0.5, 50, 99.5]
    results = Graph(
        counts=op.histogram(frames, 37, (-1, 2.7)),
        place=op.lowest_at(frames, (5, 2, 60, 9)),
        **{f"p{n}": op.percentile(frames, each) for n, each in enumerate(percents)},
    )(stack)
    counts = [np.histogram(image, 37, (-1, 2.7))[0] for image in stack]
    np.testing.assert_array_equal(results["counts"], counts)
    found = [results[f"p{n}"] for n in range(3)]
    np.testing.assert_allclose(found, np.percentile(stack, percents, (1, 2)), 1e-5)
    y, x = ndimage.minimum_position(stack[0, 2:11, 5:])
    np.testing.assert_array_equal(
        results["place"][[0, 1, 3]], [[x + 5, y + 2], [np.nan] * 2, [5, 2]]
    )


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        (op.histogram(frames), r"range=\(low, high\)"),
        (op.histogram(frames, 8, (3, 3)), "cannot hold 8 bins"),
        (op.percentile(frames, 101), "from 0 to 100"),
        (op.pick(op.highest_at(frames), 2), "from -2 to 1"),
        (op.temporal_median(frames, 0), "count must be"),
        (op.local_maxima(frames, 0, 4), "must be odd"),
        (op.components(frames), "takes a mask"),
        (op.magnitude(frames), "complex image"),
        (op.displacement(frames, np.eye(9)), r"reference has the shape \(9, 9\)"),
        (op.displacement(frames, np.ones((8, 8))), "some contrast"),
    ],
)
def test_what_cannot_be_meant_is_refused_when_the_graph_is_built(node, cause):
    with pytest.raises(StrettoError, match=f"Stage '{node.name}'.*{cause}"):
        Graph(out=node).stages((8, 8), np.float32)
