import imagecodecs
import numpy as np
import pytest
from stretto.sessions.page.pictures import Shot, Wish, develop
from stretto.sessions.page.ratio import Ratio


def test_a_region_arrives_binned_and_without_loss_between_the_levels_asked_for():
    image = np.arange(64 * 64, dtype=np.uint16).reshape(64, 64) // 64
    wish = Wish(x=8, y=10, width=1000, height=3, low=0, high=255)
    picture = develop(Shot(image, 7, 0.5), wish)
    assert picture.facts["region"] == (8, 10, 56, 3)
    assert np.array_equal(imagecodecs.imread(picture.content), image[10:13, 8:])
    binned = develop(Shot(image, 7, 0.5), Wish(binning=4))
    assert imagecodecs.imread(binned.content).shape == (16, 16)


@pytest.mark.parametrize("value", [0, -3, 65535, np.nan, np.inf])
@pytest.mark.parametrize("view", ["raw", "ratio"])
def test_a_flat_or_broken_image_still_has_finite_levels(value, view):
    image = np.full((9, 9), value, np.float32)
    low, high = develop(Shot(image, 0, 0), Wish(view, x=50, binning=64)).facts["limits"]
    assert -np.inf < low < high < np.inf


def test_the_ratio_shows_a_landing_and_hides_the_film_the_flicker_and_a_status_line():
    random = np.random.default_rng(0)
    film, ratio = random.uniform(1000, 4000, (32, 32)), Ratio((32, 32))
    for frame in range(120):
        if frame == 100:
            film[18:23, 8:13] *= 1.01
        film[[0, -1]] = random.uniform(0, 65535, (2, 32))
        ratio.add((film * random.uniform(0.95, 1.05)).astype(np.float32))
    image = ratio.image()
    assert 0.5 < image[20, 10] < 1
    assert image.shape == (32, 32) and np.abs(image[np.r_[:12, 28:32]]).max() < 0.01
