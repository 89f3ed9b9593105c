import math

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from stretto.devices import StrettoError
from stretto.processing.tuning import matches, score


def test_a_score_has_all_its_figures():
    labels = [(10, 5, 5), (50, 20, 20), (90, 40, 40), (130, 60, 60)]
    result = score([(20, 8, 5), (50, 20, 24), (101, 40, 40)], labels)
    assert result == (2, 1, 2, pytest.approx(math.sqrt(12.5)))
    assert (result.precision, result.recall, result.f1) == (2 / 3, 0.5, 4 / 7)
    assert result.count_error == -0.25


@pytest.mark.parametrize("rows", [[(1, 2)] * 3, np.ones((3, 2)), np.ones(3), [(1, math.nan, 2)]])
def test_rows_that_are_no_frame_and_place_are_refused(rows):
    with pytest.raises(StrettoError, match="frame, x and y"):
        score(rows, [(1, 2, 3)])


def test_nothing_found_in_a_blank_is_perfect():
    assert (score([], []).f1, score([(1, 2, 3)], []).f1, score([], [(1, 2, 3)]).f1) == (1, 0, 0)


@pytest.mark.parametrize("seed", range(5))
def test_matching_in_a_crowd_is_that_of_a_dense_assignment(seed):
    found, labels = np.random.default_rng(seed).integers(0, (200, 400, 400), (2, 300, 3)) / (
        1,
        10,
        10,
    )
    distance = np.hypot(*(found[:, None, 1:] - labels[:, 1:]).transpose(2, 0, 1))
    cost = np.where((distance <= 4) & (abs(found[:, :1] - labels[:, 0]) <= 10), distance, 1e6)
    best, ours = cost[linear_sum_assignment(cost)], cost[matches(found, labels)]
    assert (len(ours), ours.sum()) == (np.sum(best < 1e6), pytest.approx(best[best < 1e6].sum()))


def test_a_hundred_thousand_landings_all_find_their_labels():
    rng = np.random.default_rng(0)
    labels = rng.uniform(0, (5000, 700, 160), (100_000, 3))
    assert score(rng.permutation(labels + rng.uniform(-2, 2, labels.shape)), labels).errors == 0


def test_landings_that_all_lie_in_one_place_are_refused():
    with pytest.raises(StrettoError, match="pairs lie within"):
        score(np.zeros((4000, 3)), np.zeros((4000, 3)))
