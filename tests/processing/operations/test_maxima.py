"""Local maxima beside scikit-image's."""

import numpy as np
import stretto.processing as op
from skimage.feature import peak_local_max
from stretto.processing import Graph, frames


def test_maxima_are_found_up_to_the_border_and_a_flat_top_counts_once():
    image = np.random.default_rng(5).random((21, 43), np.float32)
    peaks = op.local_maxima(frames, above=0.9, size=5)
    graph = Graph(peaks=peaks, count=op.count_components(peaks))
    listed = peak_local_max(image, 2, 0.9, exclude_border=False).tolist()
    assert np.argwhere(graph(image)["peaks"]).tolist() == sorted(listed)
    image[:], image[:3, 4:12] = 0, 1
    assert graph(np.array([image, 0 * image]))["count"].tolist() == [1, 0]
