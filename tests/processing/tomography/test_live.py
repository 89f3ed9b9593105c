import numpy as np
import phantom
from stretto.processing import Graph, frames, reconstruct
from stretto.processing.tomography.live import LiveSlice


def test_a_running_slice_equals_a_new_one_for_any_angles_and_centre():
    live, rng = LiveSlice(60, 2.0), np.random.default_rng(0)
    for count, span, centre in (25, 180, 31.5), (50, 180, 29.2), (90, 180, 33), (90, 360, 20):
        angles = (np.arange(count) + rng.uniform(-0.3, 0.3, count)) * span / count
        sinogram = phantom.sinogram(phantom.ellipses(), 48, angles, centre, 64)
        fresh = Graph(out=reconstruct(frames, angles, centre) * 2.0)(sinogram)["out"]
        assert np.allclose(live(sinogram, angles, centre), fresh, atol=1e-4)
