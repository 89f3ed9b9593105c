"""The Fourier transform beside NumPy's, and registration of images that were moved by SciPy."""

import numpy as np
import stretto.processing as op
from scipy import ndimage
from stretto.processing import Graph, frames

rng = np.random.default_rng(4)


def test_spectra_of_any_size_are_numpys_and_lead_back():
    spectrum = op.fft(frames, centred=True)
    graph = Graph(
        size=op.magnitude(spectrum), angle=op.phase(spectrum), back=op.ifft(spectrum, centred=True)
    )
    for shape in [(15, 37), (36, 14), (1, 7)]:
        image = rng.normal(size=shape).astype(np.float32)
        found = graph(image)
        expected = np.fft.fftshift(np.fft.fft2(image))
        np.testing.assert_allclose(found["size"] * np.exp(1j * found["angle"]), expected, atol=1e-4)
        np.testing.assert_allclose(found["back"], image, atol=1e-5)


def test_drift_is_found_to_a_fraction_of_a_pixel_and_undone():
    scene = ndimage.gaussian_filter(rng.normal(1000, 500, (140, 160)), 1.5)
    moves, view = [(0, 0), (3.3, -7.6), (-11.5, 0.25)], np.s_[20:117, 20:141]
    stack = [rng.normal(ndimage.shift(scene, (y, x))[view], 10) for x, y in moves]
    stack += [np.full_like(stack[0], 0.1), np.where(stack[0] > 1200, np.nan, stack[0])]
    graph = Graph(
        moved=op.displacement(frames, scene[view]), steady=op.register(frames, scene[view])
    )
    found = graph(np.array(stack))
    np.testing.assert_allclose(found["moved"], [*moves, *[[np.nan] * 2] * 2], atol=0.08)
    left = (found["steady"][:3] - scene[view])[:, 13:-13, 13:-13]
    assert left.std() < 12 < scene.std() / 7
