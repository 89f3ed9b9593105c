"""Every kernel, in both of its loops, on frames small enough for Oclgrind."""

import numpy as np
import pytest
from stretto.acquisition import Batch, FrameInfo
from stretto.processing.landings import Detector, DetectorSettings
from stretto.processing.statistics import Meter


def test_landings_are_found_up_to_the_corners_of_an_odd_frame(able_device):
    y, x = np.mgrid[:35, :51]
    scene = np.tile(2000 + 300 * np.sin(x / 5) * np.cos(y / 7), (96, 1, 1))
    truth = [(30, 47.2, 30.6), (41, 4.0, 4.4), (56, 46.0, 30.0)]
    for frame, column, row in truth:
        scene[frame:] *= 1 + 0.1 * np.exp(-((x - column) ** 2 + (y - row) ** 2) / 8)
    frames = np.random.default_rng(3).poisson(scene).astype(np.uint16)
    batch = Batch(frames, range(96), [FrameInfo(n) for n in range(96)])
    with Detector((35, 51), np.uint16, runtime=able_device) as detector:
        landings = [a for findings in detector.follow([batch]) for a in findings.landings]
    found = sorted((a.frame, a.x, a.y) for a in landings if a.state == "confirmed")
    np.testing.assert_allclose(found, truth, atol=0.4)


def test_a_landing_among_stripes_is_found_and_given_its_region(able_device):
    t, y, x = np.ogrid[:112, :35, :51]
    rng = np.random.default_rng(4)
    phase = np.cumsum(rng.normal(0, 0.05, t.shape), axis=0)
    scene = 2000 * (1 + 0.02 * np.sin(x / 4 + y / 9 + phase))
    scene[60:] *= 1 + 0.04 * np.exp(-((x - 24) ** 2 + (y - 17) ** 2) / 12)
    batch = Batch(rng.poisson(scene).astype(np.uint16), range(112), [*map(FrameInfo, range(112))])
    settings = DetectorSettings(
        regions={name: ((10 * n, 0, 10, 35),) for n, name in enumerate("abc")}
    )
    with Detector((35, 51), np.uint16, settings, runtime=able_device) as detector:
        landings = [a for findings in detector.follow([batch]) for a in findings.landings]
    found = [(a.frame, a.region) for a in landings if a.state == "confirmed"]
    assert found == [(pytest.approx(60, abs=2), "c")]


def test_the_meter_reads_an_even_frame(device):
    frames = np.full((1, 7, 9), 51, np.uint8)
    with Meter((7, 9), np.uint8, 255, device) as meter:
        (reading,) = meter.measure(Batch(frames, [0], [FrameInfo(0)]))
    assert reading == pytest.approx((0.2, 0.2, 0))
