import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import StratifiedGroupKFold

from fedaudio import Clip
from fedaudio_builtin.datasets.folds import link, stratified


def labelled(labels):
    return [Clip(str(i), int(label)) for i, label in enumerate(labels)]


def held(labels, folds):
    counts = np.zeros((max(labels) + 1, max(folds)))
    np.add.at(counts, (labels, np.array(folds) - 1), 1)
    return counts


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)), min_size=1, max_size=25))
def test_groups_are_the_connected_components(rows):
    columns = np.array(rows).T  # Zero stands for an empty cell.
    joined = sum((column[:, None] == column) & (column > 0) for column in columns)
    expected = connected_components(joined, directed=False)[1]
    groups = np.array(link(columns.tolist(), len(rows)))
    assert ((groups[:, None] == groups) == (expected[:, None] == expected)).all()


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 9)), min_size=1, max_size=60), st.data())
def test_no_group_is_split_and_no_fold_is_empty(rows, data):
    labels, groups = zip(*rows, strict=True)
    count = data.draw(st.integers(1, len(set(groups))))
    folds = stratified(labelled(labels), groups, count)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    assert set(folds) == set(range(1, count + 1))


@given(st.lists(st.integers(0, 4), min_size=5, max_size=80))
def test_single_clips_spread_every_class_to_within_one(labels):
    counts = held(labels, stratified(labelled(labels), range(len(labels)), 5))
    assert np.ptp(counts, axis=1).max() <= 1


def test_speakers_are_balanced_about_as_well_as_by_scikit_learn():
    ours, theirs = [], []
    for rng in map(np.random.default_rng, range(5)):
        groups = np.repeat(np.arange(40), rng.integers(5, 40, 40))
        labels = np.array([rng.choice(4, p=p) for p in rng.dirichlet([2, 1, 1, 0.5], 40)[groups]])
        reference = np.empty(len(labels), int)
        for fold, (_, test) in enumerate(StratifiedGroupKFold(5).split(labels, labels, groups), 1):
            reference[test] = fold
        for spreads, folds in (ours, stratified(labelled(labels), groups, 5)), (theirs, reference):
            counts = held(labels, folds)
            spreads.append((counts / counts.sum(axis=1, keepdims=True)).std())
    assert np.mean(ours) < 1.25 * np.mean(theirs)
