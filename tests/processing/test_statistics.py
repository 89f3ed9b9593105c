import numpy as np
import pytest
from scipy import ndimage
from stretto.acquisition import Batch, FrameInfo
from stretto.processing.graph import Source
from stretto.processing.statistics import Meter, brightness, motion, steadiness
from stretto.processing.statistics.planes import bin2

rng = np.random.default_rng(2)


def test_the_bright_level_ignores_overexposed_specks():
    ramp = np.broadcast_to(np.linspace(0, 2000, 706), (167, 706))
    frames = np.array([ramp, ramp / 100, ramp * 100]).clip(0, 4095).astype(np.uint16)
    frames[:, 40:60, 100:150] = 4095
    with Meter((167, 706), np.uint16, 4095) as meter:
        lit, dim, glaring = meter.measure(Batch(frames, range(3), [FrameInfo(0)] * 3))
    assert lit.bright == pytest.approx(2000 / 4095, rel=0.02)
    assert lit.mean == pytest.approx(frames[0].mean() / 4095, rel=0.01)
    assert lit.saturated == pytest.approx(1000 / ramp.size, rel=0.1)
    assert dim.bright == pytest.approx(20 / 4095, rel=0.06)
    assert glaring.bright == 1
    assert glaring.saturated > 0.95


def test_a_move_is_measured_and_a_change_of_light_is_none(evaluate):
    scene = 2000 + 4000 * ndimage.gaussian_filter(rng.normal(size=(120, 200)), 5)
    moved = ndimage.shift(scene, (0.3, -0.4), mode="nearest")
    frames = rng.poisson([scene, scene, 1.1 * scene, 1.1 * moved]).astype(np.uint16)
    bins = bin2(Source(scene.shape, np.uint16))
    levels = brightness(bins, 100)
    seen = steadiness(np.array(evaluate(motion(bins, levels, 100, quantum=1), frames)))
    assert seen.level[2] / seen.level[1] == pytest.approx(1.1, rel=1e-3)
    assert seen.shift[3] == pytest.approx(0.5, rel=0.15)
    assert seen.significance[1:3].max() < 4 < 20 < seen.significance[3]
