"""The kernels of tomography in both of their loops, on a slice small enough for Oclgrind."""

import numpy as np
import phantom
from stretto.processing.graph import Graph, frames
from stretto.processing.tomography import reconstruct


def test_all_methods_recover_a_disc(able_device):
    angles, disc = np.arange(0, 180, 10), np.array([[1, 0.1, -0.2, 0.5, 0.5, 0]])
    graph = Graph(
        fourier=reconstruct(frames, angles),
        fbp=reconstruct(frames, angles, method="fbp"),
        sirt=reconstruct(frames, angles, method="sirt", iterations=8),
        sart=reconstruct(frames, angles, method="sart", iterations=1, tv=1e-3),
    )
    for found in graph(phantom.sinogram(disc, 15, angles), able_device).values():
        assert np.std(found - phantom.picture(disc, 15)) < 0.08
