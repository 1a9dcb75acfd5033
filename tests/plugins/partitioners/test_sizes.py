import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.random import default_rng
from scipy import stats

from fedaudio import Clip, UserError
from fedaudio_builtin.partitioners.sizes import SkewedSizes


def assign(labels, seed=0, **options):
    return SkewedSizes(**options).assign([Clip(str(i), y) for i, y in enumerate(labels)], default_rng(seed))


@given(st.integers(1, 30), st.integers(1, 4), st.integers(0, 100), st.floats(0, 100))
def test_every_clip_has_a_client_and_every_client_its_minimum(clients, min_size, spare, sigma):
    count = clients * min_size + spare
    sizes = np.bincount(assign([0] * count, clients=clients, min_size=min_size, sigma=sigma))
    assert (len(sizes), sizes.sum()) == (clients, count) and sizes.min() >= min_size


def test_without_skew_sizes_are_equal():
    assert set(np.bincount(assign([0] * 103, clients=10, sigma=0))) == {10, 11}


def test_sizes_are_log_normal_and_independent_of_the_labels():
    labels = sorted([0, 1, 2] * 10_000)
    owners = assign(labels, clients=300, sigma=0.7)
    logs = np.log(np.bincount(owners))
    assert logs.std() == pytest.approx(0.7, abs=0.07)
    assert stats.shapiro(logs).pvalue > 0.01
    assert stats.chi2_contingency(stats.contingency.crosstab(labels, owners).count).pvalue > 0.01


def test_a_recording_stays_together():
    clips = [Clip(str(i), 0, source=f"s{i // 3}") for i in range(30)]
    owners = np.reshape(SkewedSizes(clients=4).assign(clips, default_rng(0)), (10, 3))
    assert (owners == owners[:, :1]).all()


def test_too_few_clips():
    with pytest.raises(UserError, match=r"partitioner\.clients to 2 or partitioner\.min_size to 1"):
        assign([0] * 5, clients=3, min_size=2)
