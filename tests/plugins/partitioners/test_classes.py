import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.random import default_rng
from scipy.stats import contingency

from fedaudio import Clip, UserError
from fedaudio_builtin.partitioners.classes import FixedClasses


def held(supply, seed=0, **options):
    """[client, class]: how many clips."""
    labels = np.repeat(np.arange(len(supply)), supply)
    clips = [Clip(str(i), label) for i, label in enumerate(labels)]
    return contingency.crosstab(FixedClasses(**options).assign(clips, default_rng(seed)), labels).count


def test_balanced_classes_give_equal_shards():
    counts = held([60] * 10, clients=30, per_client=2)
    assert (np.sort(counts) == [0] * 8 + [10, 10]).all()
    assert len({tuple(row) for row in counts}) > 10  # The same classes are not always paired.
    assert (counts != held([60] * 10, seed=1, clients=30, per_client=2)).any()


@given(st.lists(st.integers(1, 25), min_size=1, max_size=7), st.integers(0, 25), st.data())
def test_each_client_has_exactly_its_classes_or_the_error_gives_the_limit(supply, more, data):
    per_client = data.draw(st.integers(1, len(supply)))
    clients = -(-len(supply) // per_client) + more
    try:
        counts = held(supply, clients=clients, per_client=per_client)
    except UserError as error:
        clients = int(re.search(r"Lower partitioner\.clients to (\d+)", str(error))[1])
        # A class can serve no more clients than it has clips.
        assert np.minimum(supply, clients + 1).sum() < (clients + 1) * per_client
        counts = held(supply, clients=clients, per_client=per_client)
    assert (counts > 0).sum(axis=1).tolist() == [per_client] * clients
    assert all(np.ptp(column[column > 0]) <= 1 for column in counts.T)


def test_a_recording_stays_together():
    clips = [Clip(str(i), i // 15, source=f"s{i // 3}") for i in range(30)]
    owners = np.reshape(FixedClasses(clients=4, per_client=1).assign(clips, default_rng(0)), (10, 3))
    assert (owners == owners[:, :1]).all()


@pytest.mark.parametrize(
    ("clients", "per_client", "cause"),
    [(9, 6, "has 5 classes"), (2, 2, r"clients to 3 or partitioner\.per_client to 3"), (10**30, 1, "to 45")],
)
def test_what_cannot_be_dealt(clients, per_client, cause):
    with pytest.raises(UserError, match=cause):
        held([9] * 5, clients=clients, per_client=per_client)
