import itertools

import numpy as np
import pytest
from scipy import ndimage
from stretto.acquisition import Batch, FrameInfo, StrettoError
from stretto.devices.simulated import Artefacts, SimulatedMovie
from stretto.processing.landings import Detector, DetectorSettings

SPOTS = [(80, 20.0, 20.0), (188, 50.0, 40.0), (300, 75.0, 20.0)]
INFOS = [FrameInfo(n, n / 40) for n in range(400)]


def scene():
    """The second landing comes just before frame 200, where the tests disturb the movie."""
    y, x = np.mgrid[:64, :96]
    texture = ndimage.gaussian_filter(np.random.default_rng(7).normal(size=x.shape), 2)
    frames = np.tile(2000 * (1 + texture), (400, 1, 1))
    for frame, column, row in SPOTS:
        frames[frame:] *= 1 + 0.1 * np.exp(-((x - column) ** 2 + (y - row) ** 2) / 12.5)
    return frames


def analyse(frames, infos=INFOS, sizes=(400,), **settings):
    if (frames % 1).any():  # Not exposed yet.
        frames = np.random.default_rng(8).poisson(frames)
    frames = frames.astype(np.uint16)
    edges = itertools.accumulate(itertools.cycle(sizes), initial=0)
    ends = itertools.takewhile(lambda pair: pair[0] < len(infos), itertools.pairwise(edges))
    batches = (Batch(frames, [i.number for i in infos[a:b]], infos[a:b]) for a, b in ends)
    with Detector(frames.shape[1:], frames.dtype, DetectorSettings(**settings)) as detector:
        findings = list(detector.follow(batches))
    gather = lambda name: [item for each in findings for item in getattr(each, name)]  # noqa: E731
    return gather("landings"), gather("intervals"), findings[-1].tally, gather("evidence")


def knock(frames):
    for n, shift in enumerate([(0.5, -0.3), (-0.4, 0.4), (0.2, 0.5)], 200):
        frames[n] = ndimage.shift(frames[n], shift, mode="nearest")
    frames[203:] = ndimage.shift(frames[203:], (0, 0.2, 0.1), mode="nearest", order=1)
    return INFOS


def gap(frames):
    return INFOS[:200] + INFOS[205:]


def exposure(frames):
    frames[200:] *= 1.1
    return INFOS[:200] + [info._replace(revision=1) for info in INFOS[200:]]


def power(frames):
    return [i._replace(disturbance="change of laser.power" * (i.number == 201)) for i in INFOS]


def shutter(frames):
    frames[200:230] = 100
    return INFOS


def freeze(frames):
    frames[:] = np.random.default_rng(8).poisson(frames)
    frames[200:230] = frames[199]
    return INFOS


def lamp(frames):
    frames[200:] *= 0.5
    return INFOS


@pytest.mark.parametrize(
    ("disturb", "cause"),
    [
        (knock, "vibration"),
        (gap, "gap"),
        (exposure, "change of exposure"),
        (power, "change of laser.power"),
        (shutter, "darkness"),
        (freeze, "frozen image"),
        (lamp, "change of light"),
    ],
)
def test_a_disturbance_withdraws_what_came_just_before_and_counting_resumes(disturb, cause):
    frames = scene()
    infos = disturb(frames)
    landings, intervals, tally, _ = analyse(frames, infos)
    assert [(a.frame, a.state, a.reason) for a in landings] == [
        (80, "provisional", ""),
        (80, "confirmed", ""),
        (188, "provisional", ""),
        (188, "withdrawn", cause),
        (300, "provisional", ""),
        (300, "confirmed", ""),
    ]
    assert any(i.first <= 188 and i.last >= 200 and i.cause == cause for i in intervals)
    assert (tally.confirmed, tally.withdrawn, tally.lost) == (2, {cause: 1}, 400 - len(infos))
    assert tally.valid_frames + sum(i.last - i.first + 1 for i in intervals) == 400
    assert tally.valid_time_s == pytest.approx(tally.valid_frames / 40)


def test_a_strong_landing_is_provisional_within_two_blocks():
    frames = np.random.default_rng(8).poisson(scene()).astype(np.uint16)
    with Detector((64, 96), np.uint16) as detector:
        feeds = (detector.feed(Batch(frames, [n], [INFOS[n]])) for n in range(96))
        (landing,) = (landing for findings in feeds for landing in findings.landings)
    assert (landing.frame, landing.state) == (80, "provisional")


def test_landings_carry_their_units_patch_and_trace():
    landings, _, tally, evidence = analyse(scene(), pixel_size=(0.5, 2.0))
    first = next(a for a in landings if a.state == "confirmed")
    assert (first.time_s, first.x_um, first.y_um) == pytest.approx((2, 10, 40), abs=0.3)
    assert tally.valid_area_um2 == pytest.approx(64 * 96, rel=0.001)
    patch, trace, split = evidence[0].patch, evidence[0].trace, 80 - evidence[0].first_frame
    assert patch[12, 12] == pytest.approx(0.1, abs=0.015)
    assert trace[:split].max() < 0.02 < trace[split:].min()


def test_overexposed_pixels_are_no_valid_area():
    frames = scene()
    frames[:, :, 72:] *= 5
    frames = np.random.default_rng(8).poisson(frames).clip(0, 4095).astype(np.uint16)
    _, _, tally, _ = analyse(frames)
    assert tally.valid_area_px == pytest.approx(64 * 72, rel=0.01)


@pytest.mark.parametrize(("level", "cause"), [(0, "darkness"), (2000, "frozen image")])
def test_dark_or_blind_time_is_never_valid(level, cause):
    landings, intervals, tally, _ = analyse(np.full((400, 64, 96), level, np.uint16))
    assert (landings, tally.valid_frames) == ([], 0)
    assert cause in {interval.cause for interval in intervals}


@pytest.mark.parametrize("count", [0, 1, 7, 8, 39])
def test_a_few_frames_are_all_accounted_for(count):
    landings, intervals, tally, _ = analyse(scene(), INFOS[:count])
    assert (landings, tally.frames, tally.valid_frames) == ([], count, 0)
    assert sum(i.last - i.first + 1 for i in intervals) == count


def test_findings_are_exactly_the_same_whatever_the_batches():
    look = Artefacts(snr=(0.4, 6), lobes=0.4, passers=0.1, knocks=(200,), jumps=(120,))
    frames = np.array(list(SimulatedMovie(400, landings=40, shape=(96, 200), artefacts=look)))
    infos = INFOS[:330] + INFOS[333:]
    whole = analyse(frames, infos)
    assert whole[2].confirmed > 15
    for sizes in (1,), (3, 64, 1, 29), (48,):
        parts = analyse(frames, infos, sizes)
        assert parts[:3] == whole[:3]
        np.testing.assert_array_equal([e.patch for e in parts[3]], [e.patch for e in whole[3]])


def test_unusable_frames_and_settings_are_refused():
    with pytest.raises(StrettoError, match="100×20 are too small"):
        Detector((20, 100), np.uint16)
    with pytest.raises(StrettoError, match="grey frames"):
        Detector((64, 64, 3), np.uint8)
    for given, message in [
        ({"pixel_size": 0.4}, "along x and y"),
        ({"sigmas": (1, 2)}, "three"),
        ({"mask": (0, 0, 9, 9)}, "with_areas"),
        ({"regions": {"left": "left.tif"}}, "with_areas"),
        ({"template": np.eye(5)}, "as_template"),
    ]:
        with pytest.raises(StrettoError, match=message):
            DetectorSettings(**given)
    with pytest.raises(StrettoError, match="pixel size must be a number above 0, not nan"):
        DetectorSettings(pixel_size=(1, float("nan")))
