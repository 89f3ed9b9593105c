import itertools

import msgspec
import numpy as np
import pytest
from scipy import ndimage
from stretto.devices import StrettoError
from stretto.devices.simulated import Artefacts, SimulatedMovie

PLAIN = Artefacts(flicker=0, drift=0, specks=0, dust=0, dead_pixels=0, status_line=False)
SHAPE = (96, 200)


def film(frames=240, landings=0, light=1.0, seed=0, **look):
    look = msgspec.structs.replace(PLAIN, **look)
    movie = SimulatedMovie(
        frames, landings=landings, shape=SHAPE, artefacts=look, light=light, seed=seed
    )
    return np.array(list(movie), np.float32), movie.truth


def change(frames, span=90):
    return frames[-span:].mean(0) / frames[:span].mean(0) - 1


def spot(**look):
    """Returns one strong particle's image, as a function of the offset from its centre."""
    frames, [particle] = film(landings=1, seed=3, snr=(40, 40), sigma=(2, 2), **look)
    image = change(frames) / particle.contrast
    return lambda dx, dy=0: ndimage.map_coordinates(image, [[particle.y + dy], [particle.x + dx]])[
        0
    ]


def test_a_seed_fixes_frames_and_truth():
    (first, truth), (again, same), (other, _) = (film(landings=5, seed=s) for s in (1, 1, 2))
    assert np.array_equal(first, again) and truth == same
    assert not np.array_equal(first, other)


def test_default_frames_have_twelve_bits_and_the_everyday_faults():
    frames = np.array(list(SimulatedMovie(200, landings=0)))
    assert frames.shape == (200, 167, 706) and frames.dtype == np.uint16
    image = frames[:, :-1]
    assert np.quantile(image[0], 0.99) == pytest.approx(0.9 * 4095, rel=0.03)
    assert np.quantile(image[0], 0.01) < 0.65 * 4095
    assert frames.max() == 4095 and (image.min(0) == 4095).sum() > 20
    assert 10 <= (image.max(0) == 0).sum() <= 12
    assert frames[:, -1].std(0).min() > 500
    assert np.diff(np.log(image.mean((1, 2)))).std() == pytest.approx(0.003 * 2**0.5, rel=0.25)


@pytest.mark.parametrize("light", [0.05, 0.3, 1.0])
def test_noise_is_shot_noise(light):
    frames, _ = film(100, light=light)
    expected = frames.mean() * 4095 / PLAIN.full_well + 1.5**2
    assert frames.var(0, ddof=1).mean() == pytest.approx(expected, rel=0.02)


def test_noise_stays_white_when_averaged_and_filtered():
    flat = msgspec.structs.replace(PLAIN, unevenness=0, roughness=0)
    frames = iter(SimulatedMovie(2000, landings=0, artefacts=flat))
    noise = (0.9 * 4095 * 4095 / flat.full_well + 1.5**2) ** 0.5
    sums = np.array([sum(itertools.islice(frames, 100), np.int32(0)) for _ in range(20)])
    steps = (sums[::2] - sums[1::2]) / (noise * 200**0.5)
    for sigma in (1, 2.5, 5):
        scores = ndimage.gaussian_filter(steps, (0, sigma, sigma), mode="wrap")
        scores *= 2 * sigma * np.pi**0.5
        assert scores.std() == pytest.approx(1, abs=0.03)
        assert abs(scores).max() < 5.5


@pytest.mark.parametrize(("polarity", "sign"), [("bright", 1), ("dark", -1)])
def test_the_truth_gives_each_step_its_frame_place_and_size(polarity, sign):
    frames, [p] = film(landings=1, snr=(30, 30), polarity=polarity)
    trace = frames[:, round(p.y), round(p.x)]
    noise, before = trace[:100].std(), trace[:100].mean()
    assert np.argmax(sign * (trace - before) > 5 * noise) == p.frame
    assert sign * (trace[p.frame + 2 :].mean() - before) / noise == pytest.approx(30, rel=0.2)
    image = change(frames) / p.contrast
    assert image.max() == pytest.approx(1, abs=0.05)
    assert ndimage.center_of_mass((image - 0.2).clip(0)) == pytest.approx((p.y, p.x), abs=0.05)


def test_spots_can_be_long_lobed_and_ringed():
    half = np.exp(-0.5)
    long = spot(elongation=2)
    assert (long(4), long(0, 2)) == pytest.approx((half, half), abs=0.02)
    lobed = spot(lobes=0.4)
    assert (lobed(6), lobed(-6)) == pytest.approx((0.4, -0.4), abs=0.03)
    ringed = spot(rings=0.2)
    assert ringed(12) > 0.15 and ringed(16) < -0.12 and abs(ringed(-12)) < 0.02


def test_strength_and_focus_vary_as_asked():
    look = Artefacts(snr=(1, 10), sigma=(2, 2), defocus=1)
    truth = SimulatedMovie(landings=300, shape=SHAPE, artefacts=look).truth
    assert min(p.snr for p in truth) < 1.1 and max(p.snr for p in truth) > 9
    assert all(p.sigma == pytest.approx(2 + 2 * p.x / SHAPE[1]) for p in truth)


def test_passers_show_and_leave_nothing():
    frames, truth = film(passers=0.05, snr=(20, 20))
    seen = (frames / np.median(frames, 0)).max((1, 2)) > 1.08
    assert 10 < seen.sum() < 120 and not truth
    assert abs(np.median(frames[-50:], 0) / np.median(frames[:50], 0) - 1).max() < 0.012


@pytest.mark.parametrize("artefact", ["stripes", "fringes", "speckle", "filling"])
def test_slow_patterns_change_the_image(artefact):
    changes = abs(change(film(400, **{artefact: 0.1})[0], 50)).mean(0)
    quiet = abs(change(film(400)[0], 50)).mean(0)
    assert changes.max() > 3 * quiet.max()
    if artefact in ("stripes", "fringes"):
        assert (changes < 1.2 * quiet).mean() > 0.2


def test_a_knock_moves_the_image_by_under_a_pixel_and_it_settles_elsewhere():
    frames, _ = film(knocks=(100,))
    before = frames[:100].mean(0)
    slopes = np.stack([slope.ravel() for slope in np.gradient(before)], 1)
    shifts = np.linalg.lstsq(slopes, (frames - before).reshape(len(frames), -1).T)[0]
    moved = np.hypot(*shifts)
    assert moved[:100].max() < 0.02 and 0.3 < moved[100:112].max() < 1
    assert moved[112:].min() > 0.02 and moved[112:].std() < 0.01


def test_a_jump_is_sudden_and_leaves_saturated_pixels_alone():
    frames, _ = film(jumps=(100,), specks=3)
    assert 0.015 < abs(frames[100].mean() / frames[99].mean() - 1) < 0.055
    assert (frames.min(0) == 4095).any()


@pytest.mark.parametrize(
    ("upset", "least", "most", "lasting"),
    [("bubbles", 0.03, 0.3, False), ("dry", 0.95, 1, False), ("fronts", 0.3, 0.7, True)],
)
def test_the_fluidics_cover_part_of_the_field_for_a_while(upset, least, most, lasting):
    frames, _ = film(300, **{upset: (100,)})
    assert least < (abs(frames[128] / frames[:100].mean(0) - 1) > 0.025).mean() <= most
    assert (abs(change(frames).mean()) > 0.03) == lasting


def test_landings_keep_clear_of_ends_and_upsets():
    movie = SimulatedMovie(600, landings=500, shape=(16, 16), artefacts=Artefacts(knocks=(300,)))
    assert all(100 <= p.frame < 250 or 362 <= p.frame < 500 for p in movie.truth)
    with pytest.raises(StrettoError, match="no room"):
        SimulatedMovie(150)
