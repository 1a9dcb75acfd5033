import itertools
from dataclasses import replace

import numpy as np
import pytest
import scipy.optimize
import scipy.stats
import torch
from hypothesis import given
from hypothesis import strategies as st

from fedaudio import UserError
from fedaudio.data.faults import Faults
from fedaudio.experiment.table import load_table
from fedaudio_builtin.aggregators import GeometricMedian, Median, MultiKrum, TrimmedMean
from fedaudio_builtin.noise.faults import FaultyClients
from tests.separable import LINEAR, separable_data
from tests.support import running

ROBUST = [Median(), TrimmedMean(), MultiKrum(), GeometricMedian()]


def rows(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, 5)).astype(np.float32)


def aggregate(aggregator, updates, weights=None):
    weights = np.full(len(updates), 1 / len(updates)) if weights is None else weights
    return aggregator.aggregate(torch.tensor(updates), torch.tensor(weights).float(), None).numpy()


@pytest.mark.parametrize("count", [1, 2, 7, 10])
def test_the_median_is_numpys(count):
    np.testing.assert_allclose(aggregate(Median(), rows(count)), np.median(rows(count), axis=0), atol=1e-6)


@pytest.mark.parametrize(
    ("count", "trim", "dropped"), [(20, 0.2, 4), (25, 0.28, 7), (7, 0.2, 2), (2, 0.2, 0)]
)
def test_the_trimmed_mean_is_scipys(count, trim, dropped):
    expected = scipy.stats.trim_mean(rows(count), (dropped + 0.5) / count, axis=0)
    np.testing.assert_allclose(aggregate(TrimmedMean(trim=trim), rows(count)), expected, atol=1e-6)


@pytest.mark.parametrize(("keep", "kept"), [(None, 8), (1, 1), (3, 3), (50, 8)])
def test_multi_krum_by_its_definition(keep, kept):
    updates = 1000 + rows(10)  # Far from the origin, where float32 products would lose the distances.

    def score(i):
        squares = [((updates[i] - updates[j]) ** 2).sum() for j in range(10) if j != i]
        return min(map(sum, itertools.combinations(squares, 10 - 2 - 2)))

    expected = updates[sorted(range(10), key=score)[:kept]].mean(axis=0)
    np.testing.assert_allclose(aggregate(MultiKrum(keep=keep), updates), expected, atol=1e-3)


def test_the_geometric_median_is_the_minimum_that_scipy_finds():
    updates, weights = 2 + rows(9), np.arange(1, 10) / 45
    best = scipy.optimize.minimize(lambda z: weights @ np.linalg.norm(updates - z, axis=1), np.zeros(5)).x
    np.testing.assert_allclose(aggregate(GeometricMedian(iterations=60), updates, weights), best, atol=1e-4)
    np.testing.assert_allclose(aggregate(GeometricMedian(), updates, weights), best, atol=0.02)


@pytest.mark.parametrize("aggregator", ROBUST, ids=repr)
@given(seed=st.integers(0, 99), value=st.floats(width=32), count=st.integers(5, 20))
def test_a_fifth_of_the_cohort_cannot_take_it_far_whatever_they_send(aggregator, seed, value, count):
    updates = 10 + rows(count, seed)
    updates[: count // 5] = value
    assert np.abs(aggregate(aggregator, updates) - 10).max() < 4


@pytest.mark.parametrize("aggregator", ROBUST, ids=repr)
def test_a_lone_update_is_kept(aggregator):
    np.testing.assert_allclose(aggregate(aggregator, rows(1)), rows(1)[0], atol=1e-6)


@pytest.mark.parametrize("name", ["mean", "median", "trimmed_mean", "multi_krum", "geometric_median"])
def test_with_four_of_twenty_sending_their_update_times_minus_ten_only_the_mean_fails(name):
    flipped = FaultyClients(share=1, sends="flipped", scale=10)
    faults = Faults({"f": flipped}, {"f": np.where(np.arange(20) < 4, 10, np.nan)})
    settings = {"aggregator.name": name, "federation.rounds": 8, "federation.eval_every": 8}
    with running(settings, replace(separable_data(20, 16), faults=faults), model=LINEAR) as orchestrator:
        accuracy = [orchestrator.run_round(number) for number in range(1, 9)][-1]["test/accuracy"]
    assert accuracy < 0.4 if name == "mean" else accuracy > 0.9


@pytest.mark.parametrize("algorithm", ["scaffold", "feddyn", "fedcorr"])
def test_an_algorithm_that_bypasses_the_aggregator_is_refused(algorithm):
    with pytest.raises(UserError, match=f"median cannot shield {algorithm} from faulty clients: .*update"):
        load_table({"algorithm": {"name": algorithm}, "aggregator": {"name": "median"}})
