from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.random import default_rng
from pydantic import ValidationError
from scipy.stats import contingency

from fedaudio import Clip, UserError
from fedaudio_builtin.partitioners.iid import Iid


def labelled(labels):
    return [Clip(str(i), label) for i, label in enumerate(labels)]


@given(st.integers(1, 50), st.integers(0, 200))
def test_sizes_differ_by_at_most_one(clients, spare):
    sizes = Counter(Iid(clients=clients).assign(labelled([0] * (clients + spare)), default_rng(0)))
    assert sorted(sizes) == list(range(clients))
    assert sizes.total() == clients + spare
    assert max(sizes.values()) - min(sizes.values()) <= 1


@pytest.mark.parametrize("labels", [[0, 1, 2, 3] * 500, sorted([0, 1, 2, 3] * 500)])
def test_clients_are_independent_of_labels(labels):
    owners = Iid(clients=8).assign(labelled(labels), default_rng(0))
    assert contingency.chi2_contingency(contingency.crosstab(labels, owners).count).pvalue > 0.01


def test_the_generator_sets_the_split():
    first, again, other = (Iid(clients=5).assign(labelled([0] * 50), default_rng(s)) for s in (0, 0, 1))
    assert first == again != other


def test_more_clients_than_clips():
    with pytest.raises(UserError, match=r"3 training clips .* 4 clients.*partitioner\.clients to 3"):
        Iid(clients=4).assign(labelled([0, 0, 0]), default_rng(0))


def test_no_clients():
    with pytest.raises(ValidationError):
        Iid(clients=0)
