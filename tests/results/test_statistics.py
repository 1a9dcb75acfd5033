import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedaudio.results.statistics import Curve, arrival, band, difference, spread


def curve(scores, validation=None, **spent):
    arrays = {name: np.array(values, float) for name, values in spent.items()}
    return Curve(
        2 * np.arange(1, len(scores) + 1), np.array(scores), validation and np.array(validation), arrays
    )


def test_the_deviation_is_the_samples():
    assert spread([0.5, 0.6, 1.0]) == pytest.approx((0.7, math.sqrt(0.14 / 2), 3))


def test_one_value_has_no_deviation_or_interval_and_none_has_no_mean():
    assert (spread([0.5]), spread([0.5]).interval(), spread([])) == ((0.5, None, 1), None, None)


def test_a_difference_pairs_by_fold_and_seed_and_leaves_out_the_unpaired():
    baseline = {(1, 0): 0.9, (1, 1): 0.5, (2, 0): 0.0}
    assert difference(baseline, {(1, 1): 0.4, (1, 0): 0.8, (3, 0): 1.0}) == pytest.approx((0.1, 0, 2))
    assert difference(baseline, {(3, 0): 1.0}) is None


def test_two_pairs_have_the_cauchy_quantile():
    assert spread([0, 2]).interval() == pytest.approx(
        (1 - math.tan(0.475 * math.pi), 1 + math.tan(0.475 * math.pi))
    )


def test_the_interval_holds_the_true_mean_19_times_in_20():
    intervals = [spread(draw).interval() for draw in np.random.default_rng(0).normal(size=(3000, 5)).tolist()]
    assert np.mean([low <= 0 <= high for low, high in intervals]) == pytest.approx(0.95, abs=0.012)


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1), st.floats(0, 1)), min_size=2, max_size=8))
def test_what_a_pair_shares_does_not_widen_its_interval(repeats):
    def interval(share):
        first, second = ({(n, 0): row[i] + share * row[2] for n, row in enumerate(repeats)} for i in (0, 1))
        return difference(first, second).interval()

    assert interval(1) == pytest.approx(interval(0), abs=1e-9)


def test_the_validated_score_is_the_test_score_at_the_first_best_validation_round():
    scores = curve([0.9, 0.5, 0.7, 0.3], validation=[0.1, 0.6, 0.6, 0.2]).scores()
    assert scores == pytest.approx({"final": 0.3, "validated": 0.5, "last10": 0.6, "best": 0.9})


@pytest.mark.parametrize(
    ("firsts", "expected"),
    [
        ([4], (4, 1, 1)),
        ([None], (math.inf, 0, 1)),
        ([8, 2, 4], (4, 3, 3)),
        ([8, None, 2], (8, 2, 3)),
        ([2, None], (math.inf, 1, 2)),
        ([2, 4, 6, None], (6, 3, 4)),
    ],
)
def test_a_target_is_reached_once_more_than_half_of_the_repeats_have(firsts, expected):
    curves = [curve([0.6 if n == first else 0.4 for n in (2, 4, 6, 8)]) for first in firsts]
    assert arrival(curves, 0.5) == expected


def test_a_single_precision_score_equal_to_the_target_reaches_it():
    assert float(np.float32(0.65)) < 0.65
    assert curve([0.6499, float(np.float32(0.65))]).first_round(0.65) == 4


def test_curves_of_differing_cost_are_averaged_at_equal_cost_and_never_extended():
    mean = band([curve([0.0, 0.4], updates=[10, 50]), curve([0.5, 0.9], updates=[20, 100])], "updates")
    assert mean.x.tolist() == [20, 50]
    assert mean.mean == pytest.approx([(0.1 + 0.5) / 2, (0.4 + 0.65) / 2])
    assert mean.deviation == pytest.approx([0.4 / 2**0.5, 0.25 / 2**0.5])
    assert band([curve([0.5])], "bytes") is None
