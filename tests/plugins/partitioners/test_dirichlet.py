import csv
import time
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.random import default_rng
from pydantic import ValidationError
from scipy import stats

from fedaudio import Clip, UserError
from fedaudio_builtin.partitioners.dirichlet import Dirichlet


def balanced(clips, classes):
    return [Clip(str(i), label=i % classes) for i in range(clips)]


def counts(clips, seed=0, **options):
    """[class, client]: how many clips."""
    labels = [clip.label for clip in clips]
    table = np.zeros((max(labels) + 1, options["clients"]), dtype=int)
    np.add.at(table, (labels, Dirichlet(**options).assign(clips, default_rng(seed))), 1)
    return table


@pytest.fixture(scope="module")
def many_clips():
    return balanced(100_000, classes=200)


@pytest.mark.parametrize("alpha", [0.001, 0.1, 0.5, 5, 10_000])
def test_skew_matches_the_closed_form(many_clips, alpha):
    shares = counts(many_clips, clients=10, alpha=alpha) / 500
    # The second moment of a symmetric Dirichlet, summed over its 10 components.
    assert (shares**2).sum(axis=1).mean() == pytest.approx((alpha + 1) / (10 * alpha + 1), rel=0.08)


def test_a_clients_share_is_beta_distributed(many_clips):
    shares = counts(many_clips, clients=4, alpha=0.5) / 500
    for client in (0, 3):
        assert stats.kstest(shares[:, client], stats.beta(0.5, 1.5).cdf).pvalue > 0.01


def test_rounding_favours_no_client():
    sizes = counts(balanced(3000, classes=1000), clients=10, alpha=10_000).sum(axis=0)
    np.testing.assert_allclose(sizes, 300, rtol=0.2)


@given(
    pairs=st.lists(st.tuples(st.integers(0, 9), st.none() | st.sampled_from("0123456789")), min_size=1),
    copies=st.integers(1, 10),
    alpha=st.sampled_from([1e-9, 0.001, 0.1, 1, 10_000, 1e9]),
    seed=st.integers(0, 2**32),
    data=st.data(),
)
def test_groups_stay_whole_and_every_client_has_its_minimum(pairs, copies, alpha, seed, data):
    clips = [Clip(f"clip{i}", label, source=source) for i, (label, source) in enumerate(pairs * copies)]
    groups = [(clip.source or clip.id, clip.label) for clip in clips]
    clients = data.draw(st.integers(1, len(set(groups))))
    min_size = data.draw(st.integers(1, len(set(groups)) // clients))
    partitioner = Dirichlet(clients=clients, alpha=alpha, min_size=min_size)
    owners = partitioner.assign(clips, default_rng(seed))
    holdings = set(zip(groups, owners, strict=True))
    sizes = Counter(owner for _, owner in holdings)
    assert len(holdings) == len(set(groups))
    assert sorted(sizes) == list(range(clients))
    assert min(sizes.values()) >= min_size
    assert owners == partitioner.assign(clips, default_rng(seed))


def test_the_generator_sets_the_split():
    first, other = (counts(balanced(100, 4), seed, clients=5, alpha=0.5) for seed in (0, 1))
    assert (first != other).any()


def test_topping_up_keeps_the_skew():
    table = counts(balanced(5000, classes=10), clients=50, alpha=0.001, min_size=20)
    assert table.sum(axis=0).min() == 20
    assert (table.max(axis=0) / table.sum(axis=0)).mean() > 0.95
    # The clients that drew nothing do not all fall back on the same class.
    assert np.bincount(table.argmax(axis=0)).max() < 15


def test_topping_up_moves_only_what_is_lacking_in_the_class_held_most():
    clips = balanced(5000, classes=10)
    before, after = (counts(clips, clients=30, alpha=0.3, min_size=size) for size in (1, 100))
    lacking = np.maximum(100 - before.sum(axis=0), 0)
    gained = np.maximum(after - before, 0)
    assert lacking.any()
    assert (gained.sum(axis=0) == lacking).all()
    assert (before == before.max(axis=0))[gained > 0].all()


@pytest.mark.parametrize("alpha", [0.001, 10_000])
@pytest.mark.parametrize(("clips", "clients", "min_size"), [(60, 50, 1), (100_000, 20_000, 5)])
def test_extremes_end_at_once(clips, clients, min_size, alpha):
    corpus = balanced(clips, classes=35)
    start = time.process_time()
    table = counts(corpus, clients=clients, alpha=alpha, min_size=min_size)
    assert time.process_time() - start < 5
    assert table.sum(axis=0).min() >= min_size


@pytest.mark.parametrize(
    ("clients", "min_size", "message"),
    [
        (50, 2, r"need 100 clips.* has 60\. Lower partitioner.clients to 30 or partitioner.min_size to 1\."),
        (61, 1, r"need 61 clips.* Lower partitioner.clients to 60\."),
        (61, 61, "Lower both"),
    ],
)
def test_an_impossible_minimum(clients, min_size, message):
    with pytest.raises(UserError, match=message):
        counts(balanced(60, 4), clients=clients, alpha=0.5, min_size=min_size)


def test_the_minimum_counts_recordings():
    clips = [Clip(str(i), label=0, source=str(i % 3)) for i in range(60)]
    with pytest.raises(UserError, match=r"need 4 source recordings.* has 3\."):
        counts(clips, clients=2, alpha=0.5, min_size=2)


@pytest.mark.parametrize("alpha", [0.1, 0.5])
def test_the_papers_split_of_urbansound8k(real_data, alpha):
    with (real_data / "UrbanSound8K" / "metadata" / "UrbanSound8K.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["fold"] != "1"]
    clips = [Clip(row["slice_file_name"], int(row["classID"]), source=row["fsID"]) for row in rows]
    owners = Dirichlet(clients=50, alpha=alpha, min_size=5).assign(clips, default_rng(0))
    holdings = {(clip.source, clip.label, owner) for clip, owner in zip(clips, owners, strict=True)}
    sizes = Counter(owner for *_, owner in holdings)
    assert len(holdings) == len({(clip.source, clip.label) for clip in clips})
    assert len(sizes) == 50
    assert min(sizes.values()) >= 5


@pytest.mark.parametrize("options", [{"clients": 0}, {"alpha": 0}, {"min_size": 0}])
def test_options_out_of_range(options):
    with pytest.raises(ValidationError):
        Dirichlet(**{"clients": 5, "alpha": 0.5} | options)
