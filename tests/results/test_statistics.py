import math

import numpy as np
import pytest

from fedaudio.results.statistics import arrival, drop, spread


def test_the_deviation_is_the_samples():
    assert spread([0.5, 0.6, 1.0]) == pytest.approx((0.7, math.sqrt(0.14 / 2)))


def test_one_value_has_no_deviation_and_none_has_no_mean():
    assert (spread([0.5]), spread([])) == ((0.5, None), None)


def test_a_drop_pairs_by_fold_and_seed_and_leaves_out_the_unpaired():
    baseline = {(1, 0): 0.9, (1, 1): 0.5, (2, 0): 0.0}
    assert drop(baseline, {(1, 1): 0.4, (1, 0): 0.8, (3, 0): 1.0}) == pytest.approx((0.1, 0))
    assert drop(baseline, {(3, 0): 1.0}) is None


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
    curves = [{n: 0.6 if n == first else 0.4 for n in (2, 4, 6, 8)} for first in firsts]
    assert arrival(curves, 0.5) == expected


def test_a_single_precision_score_equal_to_the_target_reaches_it():
    assert float(np.float32(0.65)) < 0.65
    assert arrival([{2: 0.6499, 4: float(np.float32(0.65))}], 0.65).round == 4
